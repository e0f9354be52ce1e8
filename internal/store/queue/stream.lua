-- The events stream as a logical clock. A position is the epoch and then a tick: an ID, written
-- so that ticks compare as strings (see state.Position).

local call = redis.call

local function tick(id)
  local ms, seq = string.match(id, '^(%d+)-(%d+)$')
  return string.format('%02d%s%02d%s', #ms, ms, #seq, seq)
end

local function info_of(events)
  local info, by_name = call('EXISTS', events) == 1 and call('XINFO', 'STREAM', events) or {}, {}
  for i = 1, #info, 2 do by_name[info[i]] = info[i + 1] end
  return by_name
end

-- The highest ID that the stream has given out, also if that entry is gone.
local function last_generated_id(events)
  local id = info_of(events)['last-generated-id']
  return id ~= '' and id or '0-0'
end

-- How many entries have been trimmed or deleted. A server that does not count has lost none.
local function gone(events)
  local info = info_of(events)
  return info['entries-added'] and info['entries-added'] - info['length'] or 0
end

-- Takes the stored epoch, highest ID and cursor. Returns the position of the stream's end; the cursor; the ID of
-- the oldest event after that, if there is one; and whether the cursor's own entry is gone, so that later ones may be.
local function look(state, events, epoch, highest, cursor)
  -- The last entry is far cheaper to ask for than XINFO, and tells the same unless it was deleted.
  local entry = call('XREVRANGE', events, '+', '-', 'COUNT', '1')[1]
  local last = entry and entry[1] or last_generated_id(events)
  local last_tick = tick(last)
  if last ~= highest then
    local highest_tick = tick(highest)
    if last_tick < highest_tick then
      last = last_generated_id(events)
      last_tick = tick(last)
    end
    if last ~= highest then call('DEL', KEYS[2]) end -- a first write that passes at maxmemory
    if last_tick < highest_tick then
      -- The stream was deleted or rolled back, so what rebuilds covered says nothing of the events now to come.
      epoch, cursor = require('int')(math.max(epoch + 1, require('clock').now)), '0-0'
      call('HSET', state, '\255epoch', epoch, '\255cursor', cursor, '\255highest', last)
      call('HDEL', state, '\255passed')
    elseif last ~= highest then
      call('HSET', state, '\255highest', last)
    end
  end
  local position = string.rep('0', 13 - #epoch) .. epoch .. last_tick
  if last == cursor then return position, cursor end

  local entries = call('XRANGE', events, cursor, '+', 'COUNT', '2')
  local is_cursor_there = entries[1] and entries[1][1] == cursor
  local unmarked = entries[is_cursor_there and 2 or 1]
  return position, cursor, unmarked and unmarked[1], not is_cursor_there
end

return {look = look, gone = gone}
