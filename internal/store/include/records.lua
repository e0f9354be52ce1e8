-- Loads and saves records, and keeps every index in step with them. Writes are
-- queued and sent many to a call: calls per key are what would make Settle slow.

local puts, drops = {}, {}

-- Queues a pair for the hash WORK (key, record) or for a sorted set (score, key).
local function put(set, a, b)
  local args = puts[set] or {}
  local n = #args
  puts[set], args[n + 1], args[n + 2] = args, a, b
end

local function drop(set, key)
  local args = drops[set] or {}
  drops[set], args[#args + 1] = args, key
end

local function send(queued, on_hash, on_sorted_set)
  for set, args in pairs(queued) do
    for i = 1, #args, 1000 do call(set == WORK and on_hash or on_sorted_set, set, unpack(args, i, min(i + 999, #args))) end
  end
end

local soonest, answered = math.huge, {}

-- The start of a value's header (see value.go), or nothing if the key has no value:
-- covers, expires, fence, version, built and digest.
local function header(key)
  return string.match(call('GETRANGE', VALUE .. key, 0, 179), '^(%d+) (%d+) (%d+) (%d+) (%d+) (%S+)')
end

-- Returns an entry for each of at most 1,000 keys: its record r, new if it had
-- none, beside what the indexes now hold for it.
local function load(keys)
  local entries = #keys > 0 and call('HMGET', WORK, unpack(keys)) or {}
  for i = 1, #keys do
    if entries[i] then
      local r = cjson.decode(entries[i])
      local busy = is_busy(r)
      if not busy and is_expired(r) then r.expires = nil end
      entries[i] = {key = keys[i], r = r, saved = true, busy = busy, running = r.run, owed = owed_since(r), failures = r.failures, waited = r.waited}
    else
      local covers, expires, fence = header(keys[i])
      entries[i] = {key = keys[i], r = covers and {covers = covers, expires = tonumber(expires), started = started_at(fence)} or {}, busy = false}
    end
  end
  return entries
end

-- Saves an entry once. Claim looks at it again at the given time, or when the policy says.
local function save(entry, at)
  local key, r = entry.key, entry.r
  local busy = is_busy(r)
  -- A value does not expire while its successor is on the way.
  if not busy and is_expired(r) then
    call('DEL', VALUE .. key)
    r.expires = nil
  elseif busy ~= entry.busy and (r.expires or 0) > 0 then
    if busy then call('PERSIST', VALUE .. key) else call('PEXPIREAT', VALUE .. key, int(r.expires)) end
  end

  -- A due time that moves later is left alone until it is near, which spares most writes.
  at = at or due_at(r)
  if not at then
    if r.due then drop(DUE, key) end
    r.due = nil
  elseif not r.due or at < r.due or at > max(now, r.due) and r.due <= now + policy.debounce / 2 then
    r.due, soonest = at, min(soonest, at)
    put(DUE, int(at), key)
  end

  local kept, owed = busy or at, owed_since(r)
  if not kept then r.failures = nil end
  if not busy then r.waited = nil end
  if owed ~= entry.owed then
    if owed then put(OWED, int(owed), key) else drop(OWED, key) end
  end
  if r.failures ~= entry.failures then
    if r.failures then put(FAILING, int(r.ended), key) else drop(FAILING, key) end
  end
  if entry.running and not r.run then drop(RUNNING, key) end
  if r.waited and not entry.waited then
    put(REQUESTED, int(now), key)
  elseif entry.waited and not r.waited then
    drop(REQUESTED, key)
    answered[#answered + 1] = key
  end

  if kept then
    put(WORK, key, cjson.encode(r))
  else
    if entry.saved then drop(WORK, key) end
    if not r.expires then
      drop(INDEX, key)
      drop(EXPIRY, key)
    end
  end
end

-- Deletes all that is known of a key. A running rebuild can no longer commit.
local function forget(entry)
  call('DEL', VALUE .. entry.key, LOCK .. entry.key)
  entry.r = {due = entry.r.due}
  save(entry)
end

-- Sends the queued writes, wakes workers if work now comes sooner, and wakes the
-- readers whose wait is over. With announce, it wakes watchers too.
local function flush(announce)
  local sooner = soonest < math.huge and soonest < head(DUE)
  send(puts, 'HSET', 'ZADD')
  send(drops, 'HDEL', 'ZREM')
  if sooner then call('PUBLISH', WAKE, int(delay_until(soonest))) end
  if announce or #answered > 0 then
    answered[#answered + 1] = ''
    call('PUBLISH', DONE, '+' .. table.concat(answered, SEPARATOR))
  end
  puts, drops, soonest, answered = {}, {}, math.huge, {}
end
