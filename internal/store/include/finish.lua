-- The fence, which commit and fail share.

-- Reads rebuilds from ARGV, each of width arguments that begin with its key,
-- token and fence. Frees their leases, and returns their entries, with owned set
-- where the lease and the record both still name that rebuild.
local function finish(width)
  local keys, locks, tokens = {}, {}, {}
  for i = 1, (#ARGV - 1) / width do
    local arg = 2 + (i - 1) * width
    keys[i], locks[i], tokens[i] = ARGV[arg], LOCK .. ARGV[arg], ARGV[arg + 1]
  end
  local entries, held = load(keys), lease.release_all(locks, tokens)
  for i, entry in ipairs(entries) do
    entry.arg = 2 + (i - 1) * width
    entry.owned = held[i] and entry.r.run and entry.r.run.fence == ARGV[entry.arg + 2]
  end
  -- Under a cap, other workers may be waiting for just these places.
  if policy.concurrency > 0 and head(DUE) <= now then call('PUBLISH', WAKE, '0') end
  return entries
end
