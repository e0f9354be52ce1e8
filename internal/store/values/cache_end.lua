-- Ends a load. Its result is stored only if no put or evict came meanwhile.
-- Safe to run twice.
-- Arguments: channel, of the waiters; token; version; ttl; entry, if there is one to store.
-- Returns:   stored.

local cache = require 'cache'
local lease = require 'lease'

local channel, token, version, ttl, entry = unpack(ARGV)

local call = redis.call

if not lease.release(cache.LOCK, token) then return {false} end
local wins = entry ~= '' and call('GET', cache.VERSION) == version
call('DEL', cache.VERSION)
if wins then cache.store(entry, ttl) end
call('PUBLISH', channel, '+')
return {wins}
