-- Moves the fleet's format on by one step, unless a worker of format 1 is alive. Safe to run twice.
-- Arguments: from; to; patience, after which a silent worker is dead.
-- Returns:   the format; the workers that are alive.

local int = require 'int'
local now = require('clock').now

local FORMAT, WORKERS, ABSENT = unpack(KEYS)
local from, to, patience = unpack(ARGV)

local format, alive = redis.call('GET', FORMAT), redis.call('ZRANGEBYSCORE', WORKERS, int(now - patience), '+inf')
if format ~= from or #alive > 0 then return {format, alive} end
require('overdraw')(ABSENT)
redis.call('SET', FORMAT, to)
return {to}
