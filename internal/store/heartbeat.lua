-- Says that a worker is alive, forgets those that are not, and lists the rest.
-- Safe to run twice.
-- KEYS: the heartbeats, the workers' details, the catalogue, the format, and a
--       key that never exists (see include/aggregate.lua).
-- ARGV: the format that the worker writes; the milliseconds after which a silent
--       worker is gone; the worker; then, optionally, its details and each of its
--       aggregates' name and definition.
-- Returns: the stored format; 1 if the details are needed; then each worker with
--          the milliseconds since it was heard.

local HEARD, DETAILS, CATALOG, FORMAT = KEYS[1], KEYS[2], KEYS[3], KEYS[4]
local format, patience, worker = ARGV[1], tonumber(ARGV[2]), ARGV[3]
local now = math.floor(clock() / 1000)

call('DEL', KEYS[5]) -- lets the script write at maxmemory
local stored = call('GET', FORMAT)
if stored and stored ~= format then return {stored, 0} end

if ARGV[4] then
  call('SET', FORMAT, format)
  call('HSET', DETAILS, worker, ARGV[4])
  for arg = 5, #ARGV, 2 do call('HSET', CATALOG, ARGV[arg], ARGV[arg + 1]) end
elseif not stored or call('HEXISTS', DETAILS, worker) == 0 then
  return {format, 1}
end
call('ZADD', HEARD, int(now), worker)

local reply, heard = {format, 0}, call('ZRANGE', HEARD, 0, -1, 'WITHSCORES')
for i = 1, #heard, 2 do
  local silence = now - tonumber(heard[i + 1])
  if silence > patience then
    call('ZREM', HEARD, heard[i])
    call('HDEL', DETAILS, heard[i])
  else
    reply[#reply + 1], reply[#reply + 2] = heard[i], silence
  end
end
return reply
