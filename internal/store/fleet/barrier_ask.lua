-- Asks the feeds to catch up. Running it twice asks twice, which does no harm.
-- Arguments: rejoin_time, as in heartbeat.lua; recent, the milliseconds within which an earlier barrier will do.
-- Returns:   number, which rises across a flush too, as a fence does; rejoining, for how
--            many more milliseconds the dependencies may be incomplete.
local lease = require 'lease'
local now_us = require('clock').now_us

local rejoin_time, recent = unpack(ARGV)
local BARRIER, REJOINING, FORMAT, ABSENT = unpack(KEYS)

local number = redis.call('HGET', BARRIER, 'asked')
if recent == '0' or not number or math.abs(now_us - number) > recent * 1000 then
  require('overdraw')(ABSENT)
  number = lease.fence(number, now_us)
  redis.call('HSET', BARRIER, 'asked', number)
  redis.call('PUBLISH', BARRIER .. ':asked', number)
end

local no_worker_is_back = redis.call('EXISTS', FORMAT) == 0
return {number, no_worker_is_back and rejoin_time or math.max(redis.call('PTTL', REJOINING), 0)}
