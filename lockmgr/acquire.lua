-- Takes the lock if it is free and nobody is ahead. Safe to run twice.
-- ARGV: also the lease, and for how long to keep a place in the queue, or 0; in milliseconds.
-- Returns: the fence, or else minus the milliseconds left of the holder's lease.

local ttl, patience = ARGV[3], tonumber(ARGV[4])

local first = head()
local our_turn = not first or first == token
if (our_turn and lease.acquire or lease.renew)(LOCK, token, ttl) then
  if first == token then dequeue(token) end
  local fence = lease.fence(call('GET', FENCE), clock())
  -- By the time it expires, the clock is well past it.
  call('SET', FENCE, fence, 'PX', ttl)
  return tonumber(fence)
end

if patience > 0 then
  local now_us = clock()
  local last = call('ZRANGE', QUEUE, -1, -1, 'WITHSCORES')[2]
  call('ZADD', QUEUE, 'NX', lease.fence(last, now_us), token)
  call('HSET', PATIENCE, token, int(now_us + patience * 1000))
  call('PEXPIRE', QUEUE, ARGV[4])
  call('PEXPIRE', PATIENCE, ARGV[4])
end
return -math.max(call('PTTL', LOCK), 0)
