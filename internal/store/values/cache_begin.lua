-- Returns a cache entry or, failing that, the right to load it. Safe to run twice.
-- Arguments: token; ttl, the lease's; replace, the seed of an entry to pass over.
-- Returns:   entry; or version, if the lease was taken; or busy, what is left of its owner's.

local cache = require 'cache'
local lease = require 'lease'

local token, ttl, replace = unpack(ARGV)

local call = redis.call

local entry = call('GET', cache.VALUE)
local seed = entry and string.match(entry, '^(%d+) %d+ %d+ %a+\n')
if seed and seed ~= replace then return {entry} end
if not lease.acquire(cache.LOCK, token, ttl) then return {false, false, call('PTTL', cache.LOCK)} end

local version = lease.fence(call('GET', cache.VERSION), require('clock').now_us)
call('SET', cache.VERSION, version, 'PX', ttl)
return {false, version}
