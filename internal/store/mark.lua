-- Notes a batch of events on their keys, and acknowledges them last. Safe to run twice.
-- ARGV: the number of bursts, then for each: key or prefix, low tick, high tick,
--       events, and JSON of the rest (now, reason, traces, walk) or '';
--       the number of rejections, then for each: ID, cause, event;
--       the batch's IDs.
-- Returns: microseconds until the soonest key that it scheduled, or -1.

local bursts = tonumber(ARGV[2])
local rejections_at = 3 + 5 * bursts
local ids_at = rejections_at + 1 + 3 * tonumber(ARGV[rejections_at])

local function is_pending(id)
  -- The group may be gone; the events still count as changes.
  return redis.pcall('XPENDING', EVENTS, GROUP, id, id, 1)[1] ~= nil
end

-- A second burst on a prefix joins the walk under way, and sends it round again.
local function start_walk(prefix, burst)
  local under_way = call('HGET', WALKS, prefix)
  if under_way then
    local walk = cjson.decode(under_way)
    if walk.low < burst.low then burst.low = walk.low end
    if walk.high > burst.high and walk.epoch == meta.epoch then burst.high = walk.high end
    burst.now, burst.cursor, burst.again = burst.now or walk.now, walk.cursor, walk.cursor and true
  else
    call('RPUSH', WALKS .. ':turn', prefix)
  end
  burst.epoch = meta.epoch
  call('HSET', WALKS, prefix, cjson.encode(burst))
end

stream_end()
local counted = is_pending(ARGV[ids_at])

local keys, noted, events = {}, {}, 0
for arg = 3, rejections_at - 1, 5 do
  local burst = {low = ARGV[arg + 1], high = ARGV[arg + 2], events = counted and tonumber(ARGV[arg + 3]) or 0}
  if ARGV[arg + 4] ~= '' then
    for name, value in pairs(cjson.decode(ARGV[arg + 4])) do burst[name] = value end
  end
  events = events + burst.events
  if burst.walk then
    start_walk(ARGV[arg], burst)
  else
    keys[#keys + 1], noted[#keys + 1] = ARGV[arg], burst
  end
end
for i, entry in ipairs(load(keys)) do
  if note(entry.r, noted[i]) then save(entry) end
end
local delay = delay_until(soonest)
flush()

for arg = rejections_at + 1, ids_at - 1, 3 do
  if is_pending(ARGV[arg]) then reject(ARGV[arg], ARGV[arg + 1], ARGV[arg + 2]) end
end

if counted then call('HINCRBY', META, 'events', int(events)) end

for i = ids_at, #ARGV, 1000 do call('XACK', EVENTS, GROUP, unpack(ARGV, i, min(i + 999, #ARGV))) end
return delay
