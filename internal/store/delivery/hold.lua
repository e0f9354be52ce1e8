-- Keeps invalidations whose stream Redis refuses, each once, and drops those that
-- have been delivered since they were read. Safe to run twice.
-- Arguments: dependent; cause; all, the invalidation that stands for any; then invalidations,
--            each with the time at which it was added if it has been delivered, or else with nothing.

local int = require 'int'
local now_us = require('clock').now_us

local call = redis.call
local CAUSES, HELD, ABSENT = unpack(KEYS)
local dependent, cause, all = unpack(ARGV, 1, 3)
local MOST_HELD = 100000

require('overdraw')(ABSENT)
for i = 4, #ARGV, 2 do
  local invalidation, added = ARGV[i], tonumber(ARGV[i + 1])
  if not added then
    call('ZADD', HELD, int(now_us), call('ZCARD', HELD) < MOST_HELD and invalidation or all)
  elseif tonumber(call('ZSCORE', HELD, invalidation)) == added then -- one that was added again stands for a later change
    call('ZREM', HELD, invalidation)
  end
end

if call('EXISTS', HELD) == 0 then
  call('HDEL', CAUSES, dependent)
elseif cause ~= '' then
  call('HSET', CAUSES, dependent, cause)
end
return {}
