-- Does a bounded share of an aggregate's housekeeping, and says what else is
-- waiting. Safe to run twice.
-- ARGV: a consumer that is leaving, or ''; the milliseconds after which events are reclaimed.
-- Returns: 1 if there is more to do at once; microseconds until the next key is
--          due and until the next value expires, or -1; how many events are pending,
--          walks under way and entries outgoing; the revision of the stored values;
--          the oldest event that is left to reclaim, or ''.

local MOST_TRIMMED, MOST_EXPIRED, CONSUMER_IDLE = 50000, 500, 5000
local more = false

local group, all = groups()

-- Keeps what any group still needs, and so the last entry.
local function trim()
  local oldest
  for _, other in ipairs(all) do
    local id = other.pending > 0 and call('XPENDING', EVENTS, other.name)[2] or other['last-delivered-id']
    if not oldest or tick(id) < tick(oldest) then oldest = id end
  end
  -- Only the approximate form takes a limit. It stops within one node of the goal.
  if call('XTRIM', EVENTS, 'MINID', '~', oldest, 'LIMIT', MOST_TRIMMED) > MOST_TRIMMED / 2 then
    more = true
  else
    call('XTRIM', EVENTS, 'MINID', oldest)
  end
end

local function drop_consumers()
  for _, consumer in ipairs(call('XINFO', 'CONSUMERS', EVENTS, GROUP)) do
    consumer = named(consumer)
    if consumer.pending == 0 and (consumer.idle > CONSUMER_IDLE or consumer.name == ARGV[2]) then
      call('XGROUP', 'DELCONSUMER', EVENTS, GROUP, consumer.name)
    end
  end
end

local function drop_expired()
  for _, entry in ipairs(load(call('ZRANGEBYSCORE', EXPIRY, '-inf', int(now), 'LIMIT', 0, MOST_EXPIRED))) do
    -- A key with a record leaves the index when the record goes.
    if entry.saved then drop(EXPIRY, entry.key) else forget(entry) end
  end
  flush()
end

-- Looks at one entry for each consumer, where XAUTOCLAIM would scan them all.
local function stranded()
  local oldest
  for _, consumer in ipairs(call('XPENDING', EVENTS, GROUP)[4] or {}) do
    local held = call('XPENDING', EVENTS, GROUP, '-', '+', 1, consumer[1])[1]
    if held[3] >= tonumber(ARGV[3]) and (not oldest or tick(held[1]) < tick(oldest)) then oldest = held[1] end
  end
  return oldest
end

if group then
  if call('XLEN', EVENTS) > 1 then trim() end
  if group.consumers > 0 then drop_consumers() end
end
local expiry = head(EXPIRY)
if expiry <= now then
  drop_expired()
  expiry = head(EXPIRY)
end

return {
  (more or expiry <= now) and 1 or 0, meta.paused and -1 or delay_until(min(head(DUE), head(RUNNING))), delay_until(expiry),
  group and group.pending or 0, call('HLEN', WALKS), call('XLEN', OUTGOING), meta.revision or '',
  group and group.pending > 0 and stranded() or '',
}
