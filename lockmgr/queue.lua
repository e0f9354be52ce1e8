-- Opens every script of a lock. Waiters stand in a queue, and only its head may
-- take the lock, so none starves. One that stops asking loses its place.
-- KEYS: the lock; its last fence; the waiters by arrival; the end of each one's patience.
-- ARGV: the prefix of managers' channels; the caller's token, which begins with its manager's ID.

local LOCK, FENCE, QUEUE, PATIENCE = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local channels, token = ARGV[1], ARGV[2]

local function dequeue(waiter)
  call('ZREM', QUEUE, waiter)
  call('HDEL', PATIENCE, waiter)
end

-- The first waiter that is still asking, if any.
local function head()
  while true do
    local waiter = call('ZRANGE', QUEUE, 0, 0)[1]
    if not waiter or waiter == token or tonumber(call('HGET', PATIENCE, waiter) or 0) > clock() then return waiter end
    dequeue(waiter)
  end
end
