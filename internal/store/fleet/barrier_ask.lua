-- Asks the feeds to catch up. Running it twice asks twice, which does no harm.
-- Arguments: rejoin_time, as in heartbeat.lua.
-- Returns:   number, which rises across a flush too, as a fence does; rejoining, for how
--            many more milliseconds the leads may be incomplete.

local lease = require 'lease'
local now_us = require('clock').now_us

local rejoin_time = unpack(ARGV)

local BARRIER, REJOINING, FORMAT, ABSENT = unpack(KEYS)

require('overdraw')(ABSENT)
local number = lease.fence(redis.call('HGET', BARRIER, 'asked'), now_us)
redis.call('HSET', BARRIER, 'asked', number)
redis.call('PUBLISH', BARRIER .. ':asked', number)

local no_worker_is_back = redis.call('EXISTS', FORMAT) == 0
return {number, no_worker_is_back and rejoin_time or math.max(redis.call('PTTL', REJOINING), 0)}
