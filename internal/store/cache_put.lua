-- Stores or deletes a cache entry, and raises the version so that a load under
-- way stores nothing. That load keeps its lease. Safe to run twice.
-- KEYS: as in cache_begin.lua.
-- ARGV: the waiters' channel; the entry, or '' to delete; its TTL in milliseconds or 0.

local VALUE, VERSION = KEYS[1], KEYS[3]
local channel, entry, ttl = ARGV[1], ARGV[2], ARGV[3]

call('DEL', VALUE) -- first, so that an evict works at maxmemory
if entry ~= '' then
  if ttl == '0' then call('SET', VALUE, entry) else call('SET', VALUE, entry, 'PX', ttl) end
end
if call('EXISTS', VERSION) == 1 then
  call('INCR', VERSION)
  call('PUBLISH', channel, '+')
end
return 1
