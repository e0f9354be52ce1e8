-- Stores and announces each rebuild's result, if its worker still owns the key.
-- Safe to run twice.
-- Arguments: results (see Commit in commit.go).
-- Results:   for each, its outcome and staleness; outgoing, the entry with their on_change invalidations.

local aggregate = require 'include/aggregate'
local args = require 'args'
local fence = require 'include/fence'
local int = require 'int'
local keys = require 'include/keys'
local notifications = require 'include/notifications'
local records = require 'include/records'
local reply = require 'reply'
local state = require 'include/state'
local transitions = require 'include/transitions'
local values = require 'include/values'
local writes = require 'include/writes'
local now = require('clock').now

local call, policy = redis.call, aggregate.policy

local built_now = int(now)
local has_no_room = aggregate.is_full and require('include/memory').is_past_overshoot()
local committed, announced, has_dependents = 0, false, false

-- A value lives on for as long as someone cares about it. A refresh does not show
-- that anyone does; under lazy, neither does an event.
local function earns_new_life(record, old, result)
  if not old or old.ttl ~= result.ttl then return true end -- as when an absent key appears
  local has_readers = record.waited or record.extend or record.read
  local was_invalidated = record.run.first and not policy.lazy
  return has_readers or was_invalidated
end

local function store(entry, result, version, built)
  local key, record = entry.key, entry.record
  local expires = int(record.expires)
  if record.expires > 0 then writes.put(keys.expiry, expires, key) else writes.drop(keys.expiry, key) end

  local value = record.covers .. ' ' .. expires .. ' ' .. result.fence .. ' ' .. version .. ' ' .. built .. ' ' .. result.value
  -- SET gives the value the life that its state calls for, so save has none to change.
  entry.was_busy = state.is_busy(record)
  local counts_down = not entry.was_busy and record.expires > now
  if counts_down then call('SET', keys.value .. key, value, 'PXAT', expires) else call('SET', keys.value .. key, value) end
end

-- The key stays owed, and keeps the value that it has.
local function postpone(entry)
  transitions.hand_back(entry.record)
  entry.record.grows = true
  records.save(entry, require('include/memory').wait_for_room())
  return {outcome = 'released'}
end

-- A tag that came during the rebuild could not find the key, so the key is owed again.
local function store_tags(entry, result)
  local tags = require 'include/tags'
  aggregate.set_meta('tagged', '1')
  tags.replace(entry.key, result.tags)
  local missed = result.tags and tags.heard_since(entry.record.run.claimed, result.tags)
  if missed then
    require('include/bursts').note(entry.record, missed)
    -- Only the tag's last event is known, and one who waits for an earlier must find the key owed.
    entry.record.first = values.started_at(entry.record.run.fence)
  end
end

-- An absence in doubt that has replaced a value is checked again, after as long as it has lasted.
local function recheck_delay(record, old, result)
  local SHORTEST = 1000
  if not result.in_doubt or not old then return nil end
  if not old.is_absent then return SHORTEST end
  return record.recheck and math.max(now - tonumber(old.built), SHORTEST)
end

local function commit(entry, result)
  if has_no_room and not values.is_as_long_as(entry.key, #result.value) then return postpone(entry) end
  local record = entry.record
  local old = record.expires and values.header(entry.key)
  local is_unchanged = old and old.digest == result.digest
  local staleness = record.run.first and now - record.run.first

  if earns_new_life(record, old, result) then record.expires = result.ttl == '0' and 0 or now + tonumber(result.ttl) end
  if result.tags or aggregate.meta.tagged then store_tags(entry, result) end
  record.recheck = recheck_delay(record, old, result)
  transitions.succeed(record)
  if is_unchanged then store(entry, result, old.version, old.built) else store(entry, result, result.fence, built_now) end
  records.save(entry)
  committed = committed + 1
  if is_unchanged then return {outcome = 'unchanged', staleness = staleness} end

  notifications.announce(result)
  announced = true
  if result.dependents then
    require('include/outgoing').add(result.dependents)
    has_dependents = true
  end
  return {outcome = 'stored', staleness = staleness}
end

-- A commit that does not own its key may be a resent one, which finds its own value.
local function recall(result)
  local stored = values.header(result.key)
  if not stored or stored.fence ~= result.fence then return {outcome = 'fenced'} end
  return {outcome = stored.version == result.fence and 'stored' or 'unchanged'}
end

local results, outcomes = args.results, {}
local entries, owned = fence.release(results)
for i, result in ipairs(results) do
  outcomes[i] = owned[i] and commit(entries[i], result) or recall(result)
end

local outgoing = has_dependents and require('include/outgoing').send()
if announced then notifications.trim() end
if committed > 0 then call('HINCRBY', keys.meta, 'rebuilds', int(committed)) end
records.flush(announced)
if committed > 0 and aggregate.meta.breaker then require('include/breaker').succeeded(committed) end
return reply {committed = outcomes, outgoing = outgoing}
