-- Extends the lease if token owns it. Safe to run twice.
-- ARGV: also the lease, in milliseconds.
-- Returns: 1 if token owned the lock.

if not lease.renew(LOCK, token, ARGV[3]) then return 0 end
call('PEXPIRE', FENCE, ARGV[3]) -- a resent release is recognised by it
return 1
