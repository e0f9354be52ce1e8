-- A lock's waiters stand in a queue, and only its head may take the lock, so none
-- starves. One that stops asking loses its place.

local int = require 'int'
local lease = require 'lease'
local now_us = require('clock').now_us

local call, token = redis.call, ARGV[1]

-- The waiters by arrival, and the end of each one's patience.
local _, _, QUEUE, PATIENCE = unpack(KEYS)

local function remove(waiter)
  call('ZREM', QUEUE, waiter)
  call('HDEL', PATIENCE, waiter)
end

-- The first waiter that is still asking, if any.
local function head()
  while true do
    local waiter = call('ZRANGE', QUEUE, '0', '0')[1]
    if not waiter or waiter == token or tonumber(call('HGET', PATIENCE, waiter) or 0) > now_us then return waiter end
    remove(waiter)
  end
end

-- Gives the caller the last place, or lets it keep the one that it has, for patience milliseconds.
local function join(patience)
  local last = call('ZRANGE', QUEUE, '-1', '-1', 'WITHSCORES')[2]
  call('ZADD', QUEUE, 'NX', lease.fence(last, now_us), token)
  call('HSET', PATIENCE, token, int(now_us + tonumber(patience) * 1000))
  call('PEXPIRE', QUEUE, patience)
  call('PEXPIRE', PATIENCE, patience)
end

return {head = head, join = join, remove = remove}
