-- Deletes keys with their values and pending work, and ends their running
-- rebuilds' right to commit. Safe to run twice.
-- ARGV: at most 1,000 keys.
-- Returns: how many of them existed.

allow_when_full()
policy = policy or {cooldown = 0}
local existed = 0
for _, entry in ipairs(load({unpack(ARGV, 2)})) do
  if entry.saved or entry.r.expires then existed = existed + 1 end
  forget(entry)
end
flush()
return existed
