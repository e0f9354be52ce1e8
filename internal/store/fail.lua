-- Ends rebuilds that have no result, if their worker still owns the key. The
-- value and what it covers stay as they are. Safe to run twice.
-- ARGV: for each rebuild: key, token, fence, and JSON of the failure (see
--       abandon), or '' to hand the key back for another worker to take at once.

for _, entry in ipairs(finish(4)) do
  if entry.owned then
    local failure = ARGV[entry.arg + 3]
    entry.r.deaths = nil
    abandon(entry.r, failure ~= '' and cjson.decode(failure) or nil)
    save(entry)
  end
end
flush()
return 1
