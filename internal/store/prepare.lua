-- Readies an aggregate for ingest, at start and after Redis lost it. Safe to run twice.
-- ARGV: the keys to build if they have no value.

if not groups() then
  call('XGROUP', 'CREATE', EVENTS, GROUP, '0', 'MKSTREAM')
  -- The group may have gone with an earlier stream.
  raise_epoch()
end
if not meta.revision then set_meta('revision', policy.revision) end

for _, entry in ipairs(load({unpack(ARGV, 2)})) do
  local r = entry.r
  if not r.expires and not is_busy(r) then
    -- Owed, unlike a reader's miss, so that a failure is retried.
    r.first, r.last, r.urgent, r.reason = now, now, 'leading', 'warm'
    save(entry)
  end
end
flush()
return 1
