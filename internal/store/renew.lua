-- Extends the leases that are still their worker's. Safe to run twice.
-- ARGV: lease in milliseconds; then for each rebuild: key, token.
-- Returns: 1 or 0 for each.

local ttl, renewed = ARGV[2], {}
for arg = 3, #ARGV, 2 do
  local owned = lease.renew(LOCK .. ARGV[arg], ARGV[arg + 1], ttl)
  if owned then put(RUNNING, int(now + tonumber(ttl) + 1), ARGV[arg]) end
  renewed[#renewed + 1] = owned and 1 or 0
end
flush()
return renewed
