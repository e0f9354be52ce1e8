-- Marks the next page of keys for a prefix or all. The cursor is in Redis, so any
-- worker can go on, and prefixes take turns. Safe to run twice.
-- Returns: 1 if there is more to walk; microseconds until the soonest key that
--          it scheduled, or -1.

local TURN, PAGE = WALKS .. ':turn', 100

local prefix = call('LINDEX', TURN, 0)
if not prefix then return {0, -1} end
local walk, last = cjson.decode(call('HGET', WALKS, prefix)), stream_end()
if walk.epoch ~= meta.epoch then
  -- Its ticks are of a stream that is gone. One just past the end is covered by nothing.
  walk.low, walk.high = last .. '0', last .. '0'
end

local keys = call('ZRANGEBYLEX', INDEX, walk.cursor and '(' .. walk.cursor or '[' .. prefix, '(' .. prefix .. SEPARATOR, 'LIMIT', 0, PAGE)
for _, entry in ipairs(load(keys)) do
  -- The index outlasts an expired value by a moment.
  if (entry.saved or entry.r.expires) and note(entry.r, walk) then save(entry) end
end
local delay = delay_until(soonest)
flush()

call('LPOP', TURN)
if #keys == PAGE or walk.again then
  if #keys == PAGE then walk.cursor = keys[PAGE] else walk.cursor, walk.again = nil, nil end
  call('HSET', WALKS, prefix, cjson.encode(walk))
  call('RPUSH', TURN, prefix)
else
  call('HDEL', WALKS, prefix)
end
return {call('EXISTS', TURN), delay}
