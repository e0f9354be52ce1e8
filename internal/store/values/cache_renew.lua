-- Extends a load's lease, and the version with it. Safe to run twice.
-- Arguments: token; ttl, the lease's.
-- Returns:   owned.

local cache = require 'cache'
local lease = require 'lease'

local token, ttl = unpack(ARGV)

local owned = lease.renew(cache.LOCK, token, ttl)
if owned then redis.call('PEXPIRE', cache.VERSION, ttl) end
return {owned}
