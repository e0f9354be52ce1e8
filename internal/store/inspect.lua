-- Says what each key is waiting for. Writes nothing.
-- ARGV: at most 1,000 keys.
-- Returns: JSON of KeyState for each.

local function state(entry)
  local r = entry.r
  if r.run then return 'running', tonumber(call('ZSCORE', RUNNING, entry.key)) end
  if r.parked then return 'parked' end
  if not is_busy(r) then
    if is_backing_off(r) then return 'retrying', r.retry end
    return r.expires and 'fresh' or 'missing'
  end
  if meta.paused then return 'paused' end
  local at = start_at(r)
  if at <= now then return 'capped' end
  if at == r.retry then return 'retrying', at end
  if at == after(r.ended, policy.cooldown) then return 'cooldown', at end
  return 'debouncing', at
end

local states = {}
for i, entry in ipairs(load({unpack(ARGV, 2)})) do
  local r, name, ends = entry.r, state(entry)
  local _, expires, _, version, built = header(entry.key)
  states[i] = cjson.encode({
    state = name, ends = ends, now = now, owed_since = owed_since(r),
    events = (r.events or 0) + (r.run and r.run.events or 0), reason = r.reason or r.run and r.run.reason,
    failures = r.failures, error = r.error, failed = r.failures and r.ended, owner = r.run and call('GET', LOCK .. entry.key) or nil,
    version = version, built = tonumber(built or 0), expires = tonumber(expires or 0),
  })
end
return states
