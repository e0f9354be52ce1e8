-- Notes that a route runs under a wiring, and lists those that nobody has run it under for a while. Safe to run twice.
-- Arguments: wiring; patience; kept, for how long all this is.

local int = require 'int'
local now = require('clock').now

local WIRINGS = KEYS[1]
local wiring, patience, kept = unpack(ARGV)

redis.call('ZADD', WIRINGS, int(now), wiring)
redis.call('PEXPIRE', WIRINGS, kept)
return redis.call('ZRANGEBYSCORE', WIRINGS, '-inf', int(now - patience))
