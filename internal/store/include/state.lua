-- Which state a key is in, by its record and the policy. Nothing here writes;
-- include/transitions.lua moves a key from one state to the next.
--
-- A key has a record only while there is something to do or to remember:
--
--   the stored value
--     covers    the position up to which it reflects events
--     started   when its rebuild began
--     expires   when its life ends: 0 for never, nil if there is no value
--     recheck   it is an absence in doubt: how long after the last rebuild to ask again
--   the pending burst: events that no rebuild has taken yet
--     first     when the oldest came; nil if there is no burst
--     last      when the newest came; this outlives the burst
--     urgent    why it skips the debounce: 'now', 'leading' or 'retry'
--     bulk, tenant             for its lane: only walks have reached it; its fair_by value
--     events, reason, traces   for the handler
--   readers
--     asked     they want a rebuild from this time on, with no event behind it
--     waited    they are waiting for a rebuild to end
--     extend    they want the value to live on
--     read      when one last came, while the key is failing
--   rebuilds
--     run       the running one: its fence, the position claimed, and the burst that it took
--     ended     when the last one ended
--     grows     its result was larger than Redis had room for
--   failures, since the last success
--     failures, deaths   how many rebuilds failed; how many in a row lost their worker
--     attempts           how many were made since the key was last parked
--     error, invalid     the last cause; whether the key itself is at fault
--     tried              the position that the failed rebuild had claimed
--     retry, parked      the earliest next try; or none until the next event
--     told_to_wait       the source itself asked for that delay
--   due         its score in the due set

-- An operator may inspect an aggregate that no worker has run.
local now = require('clock').now
local policy = require('include/aggregate').policy or {debounce = 0, max_wait = 0, cooldown = 0, refresh = 0, ttl = 0}

local min, max = math.min, math.max

local IDLE = 'idle' -- nothing asks for a rebuild, or only a refresh that is yet to come
local DEBOUNCING = 'debouncing' -- its burst may not be over
local COOLING_DOWN = 'cooling down' -- its last rebuild was too recent
local BACKING_OFF = 'backing off' -- its last rebuild failed
local RUNNABLE = 'runnable' -- it waits only for a worker
local RUNNING = 'running'
local PARKED = 'parked' -- it failed for good, until its next event

-- A rebuild is running or on the way, so the value must not expire.
local function is_busy(record) return (record.first or record.asked or record.run) ~= nil end

local function is_expired(record) return record.expires and record.expires > 0 and record.expires <= now end

-- When the oldest event came that no committed rebuild covers. A key with one is stale.
local function owed_since(record) return record.run and record.run.first or record.first end

-- The end of a wait, or 0 if there is none. Times are rounded down, so one more
-- millisecond keeps it from ending early.
local function wait_ends(began, wait) return began and wait > 0 and began + wait + 1 or 0 end

local function debounce_ends(record) return wait_ends(record.last, policy.debounce) end

local function cooldown_ends(record) return wait_ends(record.ended, policy.cooldown) end

-- How long after its last rebuild the stored value gets another, with no event. nil for never.
local function rebuild_period(record)
  if not record.expires then return nil end
  if policy.refresh == 0 then return record.recheck end
  return min(policy.refresh, record.recheck or policy.refresh)
end

-- From when on a rebuild is wanted, if one is.
local function wanted_at(record)
  if record.asked then return min(record.asked, record.first or record.asked) end
  if record.urgent and record.first then return record.first end
  if record.first then return min(max(debounce_ends(record), record.first), record.first + policy.max_wait) end
  local period = rebuild_period(record)
  if period then return record.retry or (record.ended or record.started) + period end
end

-- Returns the record's state, and when its next rebuild may start, if one is wanted.
local function of(record)
  if record.run then return RUNNING end
  if record.parked then return PARKED end

  local wanted, retry, cooled = wanted_at(record), record.retry or 0, cooldown_ends(record)
  local starts = wanted and max(wanted, retry, cooled)
  if retry > now then return BACKING_OFF, starts end
  if starts and starts <= now then return RUNNABLE, starts end
  if not is_busy(record) then return IDLE, starts end
  return starts == cooled and COOLING_DOWN or DEBOUNCING, starts
end

-- Until when the policy needs the record of a key that wants no rebuild.
local function remembered_until(record)
  local quiet_spell_begins = policy.leading and debounce_ends(record) or 0
  -- A failure is remembered for twice its delay, so that steady readers back off further.
  local failure_lapses = record.retry and record.retry + (record.retry - record.ended) or 0
  return max(cooldown_ends(record), quiet_spell_begins, failure_lapses)
end

-- When a failing key will have gone a whole ttl with no event and no reader. nil for never.
local function abandoned_at(record)
  local last_wanted = max(record.last or record.ended, record.read or 0)
  return policy.ttl > 0 and max(last_wanted + policy.ttl, record.expires or 0) or nil
end

-- When claim should next look at the key, to rebuild it or to forget it. nil for never.
local function next_look(record)
  local state, starts = of(record)
  if state == RUNNING then return nil end
  if state == PARKED then return abandoned_at(record) end
  if is_busy(record) then return starts end
  if starts then -- a refresh, unless the value expires first
    return record.expires > 0 and min(starts, record.expires) or starts
  end
  local remembered = remembered_until(record)
  return remembered > now and remembered or nil
end

-- Nobody wants the key any more, though it may be owed a rebuild.
local function is_unwanted(record)
  local keeps_failing = record.failures and record.first and not record.run
  if keeps_failing and (abandoned_at(record) or math.huge) <= now then return true end
  if record.parked then return false end
  local has_readers = record.asked or record.extend or record.read or record.waited
  return policy.lazy and is_expired(record) and not record.run and not has_readers
end

return {
  IDLE = IDLE, DEBOUNCING = DEBOUNCING, COOLING_DOWN = COOLING_DOWN, BACKING_OFF = BACKING_OFF,
  RUNNABLE = RUNNABLE, RUNNING = RUNNING, PARKED = PARKED,
  of = of, next_look = next_look, debounce_ends = debounce_ends, owed_since = owed_since,
  is_busy = is_busy, is_expired = is_expired, is_unwanted = is_unwanted, rebuild_period = rebuild_period,
}
