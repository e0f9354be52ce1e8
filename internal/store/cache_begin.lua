-- Returns a cache entry or, failing that, the right to load it. Safe to run twice.
-- KEYS: the value, its lock, and its version, which exists only during a load.
-- ARGV: token; lease in milliseconds; the stamp of an entry to pass over, or ''.
-- Returns: the entry or ''; the version, if the lease was taken; else the
--          milliseconds left of its owner's.

local VALUE, LOCK, VERSION = KEYS[1], KEYS[2], KEYS[3]
local token, ttl, replace = ARGV[1], ARGV[2], ARGV[3]

local value = call('GET', VALUE)
local stamp = value and string.match(value, '^(%d+) %d+ %d+ %a+\n')
if stamp and stamp ~= replace then return {value, '', 0} end
if not lease.acquire(LOCK, token, ttl) then return {'', '', call('PTTL', LOCK)} end

local version = lease.fence(call('GET', VERSION), clock())
call('SET', VERSION, version, 'PX', ttl)
return {'', version, 0}
