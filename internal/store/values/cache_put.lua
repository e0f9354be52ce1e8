-- Stores or deletes a cache entry, and raises the version so that a load under
-- way stores nothing. That load keeps its lease. Safe to run twice.
-- Arguments: channel, of the waiters; ttl; entry, if there is one to store.

local cache = require 'cache'

local channel, ttl, entry = unpack(ARGV)

local call = redis.call

call('DEL', cache.VALUE) -- first, so that an evict works at maxmemory
if entry ~= '' then cache.store(entry, ttl) end
if call('EXISTS', cache.VERSION) == 1 then
  call('INCR', cache.VERSION)
  call('PUBLISH', channel, '+')
end
return {}
