-- The events stream as a logical clock.
--
-- A tick is an entry's ID, written so that ticks compare as strings (see ID.tick).
-- A position is the epoch and then a tick. A new epoch voids every older position.

local function tick(id)
  local ms, seq = string.match(id, '^(%d+)-(%d+)$')
  ms, seq = ms or '0', seq or '0'
  return string.format('%02d%s%02d%s', #ms, ms, #seq, seq)
end

-- When a tick's event came. A producer may choose IDs from the future.
local function time_of(at)
  return min(tonumber(string.sub(at, 3, 2 + tonumber(string.sub(at, 1, 2)))), now)
end

-- The tick of a position of this epoch, or ''.
local function current(position)
  return position and string.sub(position, 1, #meta.epoch) == meta.epoch and string.sub(position, #meta.epoch + 1) or ''
end

local function raise_epoch()
  set_meta('epoch', int(max(tonumber(meta.epoch or 0) + 1, now)))
end

-- The stream's last tick. If that went back, the stream was deleted or rolled
-- back, and what rebuilds covered says nothing of the events now to come.
local function stream_end()
  local last = tick(call('EXISTS', EVENTS) == 1 and named(call('XINFO', 'STREAM', EVENTS))['last-generated-id'] or '')
  if not meta.epoch or last < (meta.highest or '') then raise_epoch() end
  set_meta('highest', last)
  return last
end

-- Our consumer group, if it exists, and the list of all groups.
local function groups()
  local ours, all = nil, call('EXISTS', EVENTS) == 1 and call('XINFO', 'GROUPS', EVENTS) or {}
  for i = 1, #all do
    all[i] = named(all[i])
    if all[i].name == GROUP then ours = all[i] end
  end
  return ours, all
end

-- The tick of the oldest event that is not yet marked, if any. With patience,
-- a consumer is passed over once it has held its events that many milliseconds.
local function oldest_unmarked(patience)
  local group, oldest = groups(), nil
  if group and group.pending > 0 then
    for _, consumer in ipairs(call('XPENDING', EVENTS, GROUP)[4]) do
      local held = call('XPENDING', EVENTS, GROUP, '-', '+', 1, consumer[1])[1]
      if not patience or held[3] <= patience then
        local at = tick(held[1])
        if not oldest or at < oldest then oldest = at end
      end
    end
  end
  if oldest then return oldest end
  local delivered = group and group['last-delivered-id'] or '0-0'
  for _, entry in ipairs(call('XRANGE', EVENTS, delivered, '+', 'COUNT', 2)) do
    if entry[1] ~= delivered then return tick(entry[1]) end
  end
end
