-- Finds the keys whose time has come, and gives them to the worker of claim.lua.

local aggregate = require 'include/aggregate'
local claim = require 'args'
local clock = require 'clock'
local commands = require 'include/commands'
local int = require 'int'
local keys = require 'include/keys'
local lanes = require 'include/lanes'
local lease = require 'lease'
local records = require 'include/records'
local state = require 'include/state'
local stream = require 'include/stream'
local transitions = require 'include/transitions'
local writes = require 'include/writes'

local call, now = redis.call, clock.now
local meta, policy = aggregate.meta, aggregate.policy
local min, max = math.min, math.max

local MOST_EXAMINED = max(500, claim.batch or 0) -- keys, so that the script stays short
local INGEST_PATIENCE = 250 -- or a dead worker's events would stall every key
local INGEST_POLL = 50
local ROOM_POLL = 100 -- between claims, while keys wait for room in Redis

local granted, fence, claimed, outgoing = {}, nil, nil, nil
local has_no_room, waits_for_room = aggregate.is_full and require('include/memory').is_past_overshoot(), false
local lease_ends = int(now + tonumber(claim.lease) + 1)

local function grant(key, record)
  local run = record.run
  writes.put(keys.running, lease_ends, key)
  fence = run.fence
  granted[#granted + 1] = {
    key = key, failures = record.failures, events = run.first and max(run.events or 0, 1), reason = run.reason, traces = run.traces,
  }
end

-- One fence, and one reading of the stream's end, serve all keys of a claim.
local function draw_fence()
  local last = stream.last_tick() -- first, since it may raise the epoch
  claimed, fence = meta.epoch .. last, lease.fence(meta.fence, clock.now_us)
  aggregate.set_meta('fence', fence)
  if meta.revision ~= policy.revision then aggregate.set_meta('revision', meta.revision and 'mixed' or policy.revision) end
end

local function start(entry)
  if not fence then draw_fence() end
  transitions.start(entry.record, fence, claimed)
  -- From now on a prefix must find the key, even if it has no value yet.
  if not entry.record.expires then writes.put(keys.index, '0', entry.key) end
  grant(entry.key, entry.record)
  records.save(entry)
end

local marked_until

-- A key only seems quiet while ingest has yet to mark events from within its
-- debounce. Returns when to look again if that may be so.
local function wait_for_ingest(record)
  local is_debounced = record.first and policy.debounce > 0 and not record.urgent and not record.asked
  if not is_debounced or record.first + policy.max_wait <= now then return nil end
  if not marked_until then
    local oldest = stream.oldest_unmarked(INGEST_PATIENCE)
    marked_until = oldest and stream.time_of(oldest) or math.huge
  end
  local behind = state.debounce_ends(record) - marked_until
  return behind > 0 and min(now + min(behind, INGEST_POLL), record.first + policy.max_wait) or nil
end

local function examine(entry)
  local record, lock = entry.record, keys.lock .. entry.key
  record.due = min(record.due or now, now) -- it was found due, whatever its record says
  -- A client of the first release says only that it has read, not when.
  if record.error and record.extend then transitions.read_while_failing(record) end
  if state.is_unwanted(record) then return records.forget(entry) end
  if state.of(record) ~= state.RUNNABLE then return records.save(entry) end

  if has_no_room and (record.grows or not record.expires) then
    waits_for_room = true
    return records.save(entry, require('include/memory').wait_for_room())
  end
  local later = wait_for_ingest(record)
  if later then return records.save(entry, later) end
  if lease.acquire(lock, claim.token, claim.lease) then return start(entry) end
  records.save(entry, now + max(call('PTTL', lock), 0) + 1)
end

-- A dead worker's key needs no reaper: its lease's end is a due time like any other.
local function take_over_ended_leases()
  for _, entry in ipairs(records.load_until_now(keys.running, 0, MOST_EXAMINED)) do
    local left = call('PTTL', keys.lock .. entry.key)
    if state.of(entry.record) ~= state.RUNNING then
      writes.drop(keys.running, entry.key)
    elseif left >= 0 then
      writes.put(keys.running, int(now + left + 1), entry.key)
    else
      transitions.lose_worker(entry.record)
      records.save(entry)
    end
  end
  records.flush()
end

-- The usual backlog, in which there are no turns to take.
local function is_only_plain_events()
  return not meta.breaker and call('ZCARD', lanes.EVENTS) == call('ZCARD', keys.due) and call('EXISTS', keys.requested) == 0
end

-- Returns up to count due keys; whether more are due; and the lanes in which they were found, if they took turns.
local function next_keys(count)
  local oldest = call('ZRANGEBYSCORE', keys.due, '-inf', int(now), 'LIMIT', '0', int(count + 1))
  local has_more = #oldest > count
  oldest[count + 1] = nil
  if not has_more or is_only_plain_events() then return oldest, has_more, nil end
  local names, found_in = require('include/turns').next_keys(count, oldest)
  return names, has_more, found_in
end

local function start_due_keys(slots)
  local examined, has_more = 0, true
  while has_more and #granted < slots and examined < MOST_EXAMINED do
    -- Keys that turn out not to be runnable make the next page longer.
    local names, more_are_due, found_in = next_keys(max(slots - #granted, examined - #granted))
    for i, entry in ipairs(records.load(names)) do
      if #granted == slots then break end
      local is_in_wrong_lane = found_in and found_in[i] ~= keys.due and found_in[i] ~= entry.was_in
      if is_in_wrong_lane then call('ZREM', found_in[i], entry.key) end
      examine(entry)
    end
    local _, passed_on = records.flush()
    examined, has_more, outgoing = examined + #names, more_are_due, outgoing or passed_on
  end
end

local batches = claim.batch and policy.concurrency > 0 and require 'include/batches'

local function keys_under_the_cap()
  if batches then return max(policy.concurrency - batches.count_running(), 0) * claim.batch end
  return max(policy.concurrency - call('ZCARD', keys.running), 0)
end

-- Returns what relays have shared of how keys are spelled; see spellings.lua.
local function spellings()
  if #granted == 0 then return nil end
  if not claim.vets then aggregate.set_meta('unvetted', '1') end
  return meta.spelled and table.concat(call('ZRANGE', keys.spellings, '0', '-1'), commands.SEPARATOR) or nil
end

-- Starts rebuilds for the claim's slots. Returns claim.lua's results.
local function take(a_lease_has_ended)
  if meta.paused then return {rebuilds = {}} end
  if a_lease_has_ended then take_over_ended_leases() end
  local under_the_cap = policy.concurrency > 0 and keys_under_the_cap() or math.huge
  local breaker = meta.breaker and require 'include/breaker'
  local next_probe = breaker and breaker.next_probe()
  if not next_probe then
    start_due_keys(min(claim.slots, under_the_cap))
  elseif next_probe <= now then
    start_due_keys(min(1, under_the_cap))
    if #granted > 0 then breaker.probed() end
  end

  if batches then batches.note(granted, claim.batch, fence) end

  local next_due = commands.lowest_score(keys.due)
  local waits_for_a_commit = next_due <= now and #granted == under_the_cap -- which will wake the worker
  if waits_for_a_commit then next_due = math.huge end
  if next_probe then next_due = max(next_due, (breaker.next_probe())) end
  if waits_for_room then next_due = max(next_due, now + ROOM_POLL) end
  local next_look = min(next_due, commands.lowest_score(keys.running))
  return {rebuilds = granted, fence = fence, next = clock.delay_until(next_look), outgoing = outgoing, spellings = spellings()}
end

-- Returns those of the keys that the claim's token still holds, as take did.
local function take_again(names)
  for _, entry in ipairs(records.load(names)) do
    local is_running = state.of(entry.record) == state.RUNNING
    if is_running and lease.renew(keys.lock .. entry.key, claim.token, claim.lease) then grant(entry.key, entry.record) end
  end
  records.flush()
  return {rebuilds = granted, fence = fence, next = 0, spellings = spellings()}
end

return {take = take, take_again = take_again}
