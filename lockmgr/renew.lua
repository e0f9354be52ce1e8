-- Extends the lease if token owns it. Safe to run twice.
-- ARGV: also the lease, in milliseconds.
-- Returns: 1 if token owned the lock.

return lease.renew(LOCK, token, ARGV[3]) and 1 or 0
