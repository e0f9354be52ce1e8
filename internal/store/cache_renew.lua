-- Extends a load's lease, and the version with it. Safe to run twice.
-- KEYS: as in cache_begin.lua.   ARGV: token; lease in milliseconds.
-- Returns: 1 if token owned the lease.

if not lease.renew(KEYS[2], ARGV[1], ARGV[2]) then return 0 end
call('PEXPIRE', KEYS[3], ARGV[2])
return 1
