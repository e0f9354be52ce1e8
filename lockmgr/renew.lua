-- Extends the lease if token owns it. Safe to run twice.
-- Arguments: token; ttl, the lease's.
-- Returns:   owned.

local lease = require 'lease'

local token, ttl = unpack(ARGV)

local LOCK, FENCE = unpack(KEYS)

local owned = lease.renew(LOCK, token, ttl)
if owned then redis.call('PEXPIRE', FENCE, ttl) end -- a resent release is recognised by it
return {owned}
