-- Takes a lease that is free, or renews the caller's own. Safe to run twice.
-- Arguments: token; ttl.
-- Returns:   whether the caller has it.

require('overdraw')(KEYS[2])
return {require('lease').acquire(KEYS[1], ARGV[1], ARGV[2]) and true}
