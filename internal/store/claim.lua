-- Takes the leases of keys whose time has come. A resent call returns the keys
-- that its token already holds.
-- ARGV: worker, the number of this call, token, lease in milliseconds, free slots.
-- Returns: microseconds until there may be more to claim, or -1; the fence; then
--          for each key: key, attempt, events, reason, traces.

local MEMO, number, token, ttl, slots = PREFIX .. 'claim:' .. ARGV[2], tonumber(ARGV[3]), ARGV[4], ARGV[5], tonumber(ARGV[6])
local lease_end = int(now + tonumber(ttl) + 1)
local MOST_EXAMINED, INGEST_PATIENCE = 500, 250

local reply, memo = {-1, '0'}, {ARGV[3]}

local function grant(key, r)
  local run, n = r.run, #reply
  put(RUNNING, lease_end, key)
  memo[#memo + 1], reply[2] = key, run.fence
  reply[n + 1], reply[n + 2], reply[n + 3] = key, (r.failures or 0) + 1, run.first and max(run.events or 0, 1) or 0
  reply[n + 4], reply[n + 5] = run.reason or '', run.traces or ''
end

local function grant_again(keys)
  for _, entry in ipairs(load(keys)) do
    if entry.r.run and lease.renew(LOCK .. entry.key, token, ttl) then grant(entry.key, entry.r) end
  end
  flush()
end

-- A dead worker's key needs no reaper: its lease's end is a due time like any other.
local function take_over()
  for _, entry in ipairs(load(call('ZRANGEBYSCORE', RUNNING, '-inf', int(now), 'LIMIT', 0, MOST_EXAMINED))) do
    local r, left = entry.r, call('PTTL', LOCK .. entry.key)
    if not r.run then
      drop(RUNNING, entry.key)
    elseif left >= 0 then
      put(RUNNING, int(now + left + 1), entry.key)
    else
      -- A rebuild that kills its process must not take the fleet down in a loop.
      r.deaths = (r.deaths or 0) + 1
      abandon(r, r.deaths > 1 and {error = 'its worker died or lost the lease ' .. r.deaths .. ' times in a row'} or nil)
      save(entry)
    end
  end
  flush()
end

-- A burst is over only once ingest has seen all that came during its debounce.
-- Returns when to look again if that is not yet so.
local marked_until
local function await_ingest(r)
  if not r.first or r.urgent or r.asked or policy.debounce == 0 or r.first + policy.max_wait <= now then return nil end
  if not marked_until then
    local oldest = oldest_unmarked(INGEST_PATIENCE)
    marked_until = oldest and time_of(oldest) or math.huge
  end
  local behind = after(r.last, policy.debounce) - marked_until
  return behind > 0 and min(now + min(behind, 50), r.first + policy.max_wait) or nil
end

local fence, claimed
local function start(entry)
  if not fence then
    claimed = stream_end()
    claimed, fence = meta.epoch .. claimed, lease.fence(meta.fence, now_us)
    set_meta('fence', fence)
    if meta.revision ~= policy.revision then set_meta('revision', meta.revision and 'mixed' or policy.revision) end
  end
  local r = entry.r
  r.run = {fence = fence, claimed = claimed, first = r.first, events = r.events, reason = r.reason, traces = r.traces}
  r.first, r.events, r.reason, r.traces, r.urgent, r.asked, r.retry = nil, nil, nil, nil, nil, nil, nil
  if not r.expires then put(INDEX, '0', entry.key) end
  grant(entry.key, r)
  save(entry)
end

local function is_unwanted(r)
  if r.parked then return (due_at(r) or math.huge) <= now end
  return policy.lazy and is_expired(r) and not (r.run or r.asked or r.extend or r.waited)
end

local function examine(entry)
  local r = entry.r
  local at = start_at(r)
  r.due = r.due or now
  if is_unwanted(r) then return forget(entry) end
  if not at or at > now then return save(entry) end
  at = await_ingest(r)
  if at then return save(entry, at) end
  if lease.acquire(LOCK .. entry.key, token, ttl) then return start(entry) end
  save(entry, now + max(call('PTTL', LOCK .. entry.key), 0) + 1)
end

local function claim()
  local examined = 0
  while #memo - 1 < slots and examined < MOST_EXAMINED do
    local page = max(slots - (#memo - 1), examined)
    local keys = call('ZRANGEBYSCORE', DUE, '-inf', int(now), 'LIMIT', examined, page)
    for _, entry in ipairs(load(keys)) do
      if #memo - 1 == slots then break end
      examine(entry)
    end
    examined = #keys < page and MOST_EXAMINED or examined + page
  end
  flush()
end

local earlier = call('GET', MEMO) or '0' .. SEPARATOR
local keys = {}
for part in string.gmatch(tonumber(string.match(earlier, '^%d+')) >= number and earlier or '', '([^\255]*)\255') do keys[#keys + 1] = part end
if #keys > 0 then
  if tonumber(table.remove(keys, 1)) == number then grant_again(keys) end
  reply[1] = 0
  return reply
end
if meta.paused then return reply end

if head(RUNNING) <= now then take_over() end
local room = policy.concurrency > 0 and max(policy.concurrency - call('ZCARD', RUNNING), 0) or math.huge
slots = min(slots, room)
claim()

local due = head(DUE)
if due <= now and #memo - 1 == room then due = math.huge end -- a commit will wake us
reply[1] = delay_until(min(due, head(RUNNING)))
call('SET', MEMO, table.concat(memo, SEPARATOR) .. SEPARATOR, 'PX', ttl)
return reply
