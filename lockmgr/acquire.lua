-- Takes the lock if it is free and nobody is ahead. Safe to run twice.
-- Arguments: token; ttl, the lease's; patience, for how long to keep a place in the queue, if at all.
-- Returns:   fence, if the lock was taken; or else busy, what is left of the holder's lease.

local lease = require 'lease'

local token, ttl, patience = unpack(ARGV)

local call = redis.call

local LOCK, FENCE, QUEUE = KEYS[1], KEYS[2], KEYS[3]

-- Most locks have no waiters, and need not load the queue.
local has_waiters = call('EXISTS', QUEUE) == 1
local first = has_waiters and require('queue').head()
local is_our_turn = not first or first == token

-- Out of turn, only a resent call succeeds: it holds the lock already.
local take = is_our_turn and lease.acquire or lease.renew
if take(LOCK, token, ttl) then
  if first == token then require('queue').remove(first) end
  local fence = lease.fence(call('GET', FENCE), require('clock').now_us)
  -- By the time it expires, the clock is well past it.
  call('SET', FENCE, fence, 'PX', ttl)
  return {fence}
end

if patience ~= '0' then require('queue').join(patience) end
return {false, math.max(call('PTTL', LOCK), 0)}
