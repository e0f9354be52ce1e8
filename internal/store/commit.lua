-- Stores and announces each rebuild's result, if its worker still owns the key.
-- Safe to run twice.
-- ARGV: for each rebuild: key, token, fence; its digest, or '' to count as changed;
--       the rest of the value (see value.go); the notification before and after
--       its time; the on_change invalidations as JSON objects, or ''.
-- Returns: the ID of the entry that it added to outgoing, or ''; then for each
--          rebuild: 'stored', 'unchanged' or 'fenced', and its staleness in
--          milliseconds, or -1.

local REBUILT, NOTIFICATIONS_KEPT = PREFIX .. 'rebuilt', 10000

-- RFC 3339. Lua in Redis has no calendar; this one counts years from 1 March.
local function timestamp(ms)
  local floor = math.floor
  local days, clock_ms = floor(ms / 86400000) + 719468, ms % 86400000
  local era, day = floor(days / 146097), days % 146097
  local year = floor((day - floor(day / 1460) + floor(day / 36524) - floor(day / 146096)) / 365)
  day = day - (365 * year + floor(year / 4) - floor(year / 100))
  local month = floor((5 * day + 2) / 153)
  return string.format('%04d-%02d-%02dT%02d:%02d:%02d.%03dZ',
    era * 400 + year + (month >= 10 and 1 or 0), (month + 2) % 12 + 1, day - floor((153 * month + 2) / 5) + 1,
    floor(clock_ms / 3600000), floor(clock_ms / 60000) % 60, floor(clock_ms / 1000) % 60, clock_ms % 1000)
end

local built_now, built_at = int(now), timestamp(now)
local new_expiry = policy.ttl > 0 and now + policy.ttl or 0
local outgoing, committed, announced = {}, 0, false

local function announce(entry, fence)
  local payload = ARGV[entry.arg + 5] .. built_at .. ARGV[entry.arg + 6]
  call('XADD', REBUILT, '*', '_watermill_message_uuid', PREFIX .. fence .. ':' .. entry.key, 'payload', payload)
  call('PUBLISH', REBUILT, payload)
  if ARGV[entry.arg + 7] ~= '' then outgoing[#outgoing + 1] = ARGV[entry.arg + 7] end
  announced = true
end

local function commit(entry)
  local key, r = entry.key, entry.r
  local run, _, version, built, digest = r.run
  if r.expires then _, _, _, version, built, digest = header(key) end
  local changed = digest ~= ARGV[entry.arg + 3]
  if changed then version, built = run.fence, built_now end

  -- A refresh does not extend a value's life, nor does an event under lazy.
  if not digest or r.waited or r.extend or run.first and not policy.lazy then r.expires = new_expiry end
  local expires = int(r.expires)
  if r.expires > 0 then put(EXPIRY, expires, key) else drop(EXPIRY, key) end

  r.covers, r.started, r.ended = run.claimed, started_at(run.fence), now
  r.run, r.waited, r.extend = nil, nil, nil
  if r.failures or r.deaths then r.failures, r.deaths, r.error, r.invalid, r.tried = nil, nil, nil, nil, nil end
  entry.busy = is_busy(r)
  local value = r.covers .. ' ' .. expires .. ' ' .. run.fence .. ' ' .. version .. ' ' .. built .. ' ' .. ARGV[entry.arg + 4]
  if entry.busy or r.expires <= now then call('SET', VALUE .. key, value) else call('SET', VALUE .. key, value, 'PXAT', expires) end
  save(entry)

  committed = committed + 1
  if changed then announce(entry, run.fence) end
  return changed and 'stored' or 'unchanged', run.first and now - run.first or -1
end

-- A resent commit finds its own result.
local function recall(entry)
  local _, _, fence, version = header(entry.key)
  if fence ~= ARGV[entry.arg + 2] then return 'fenced', -1 end
  return version == fence and 'stored' or 'unchanged', -1
end

local reply = {''}
for i, entry in ipairs(finish(8)) do
  reply[2 * i], reply[2 * i + 1] = (entry.owned and commit or recall)(entry)
end
if #outgoing > 0 then reply[1] = call('XADD', OUTGOING, '*', 'invalidations', '[' .. table.concat(outgoing, ',') .. ']') end
if announced then call('XTRIM', REBUILT, 'MAXLEN', '~', NOTIFICATIONS_KEPT) end
if committed > 0 then call('HINCRBY', META, 'rebuilds', committed) end
flush(announced)
return reply
