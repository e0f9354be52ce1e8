-- Ends a load. Its result is stored only if no put or evict came meanwhile.
-- Safe to run twice.
-- KEYS: as in cache_begin.lua.
-- ARGV: the waiters' channel; the entry or ''; its TTL in milliseconds or 0; token; version.
-- Returns: 1 if it stored the entry.

local VALUE, LOCK, VERSION = KEYS[1], KEYS[2], KEYS[3]
local channel, entry, ttl, token, version = ARGV[1], ARGV[2], ARGV[3], ARGV[4], ARGV[5]

if not lease.release(LOCK, token) then return 0 end
local wins = entry ~= '' and call('GET', VERSION) == version
call('DEL', VERSION)
if wins then
  if ttl == '0' then call('SET', VALUE, entry) else call('SET', VALUE, entry, 'PX', ttl) end
end
call('PUBLISH', channel, '+')
return wins and 1 or 0
