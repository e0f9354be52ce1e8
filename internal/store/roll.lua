-- Lists the members of a roll that were heard lately: workers, or feeds. With a
-- member, first records that it was heard, and forgets those that were not.
-- KEYS: when each was heard; their details.
-- ARGV: the milliseconds after which a silent member is gone; optionally a member and its details.
-- Returns: for each member, when it was heard and its details.

local HEARD, DETAILS = KEYS[1], KEYS[2]
local now = math.floor(clock() / 1000)
local since = int(now - tonumber(ARGV[1]))

if ARGV[2] then
  call('ZADD', HEARD, int(now), ARGV[2])
  call('HSET', DETAILS, ARGV[2], ARGV[3])
  for _, gone in ipairs(call('ZRANGEBYSCORE', HEARD, '-inf', '(' .. since)) do
    call('ZREM', HEARD, gone)
    call('HDEL', DETAILS, gone)
  end
  return {}
end

local reply, heard = {}, call('ZRANGEBYSCORE', HEARD, since, '+inf', 'WITHSCORES')
for i = 1, #heard, 2 do
  local details = call('HGET', DETAILS, heard[i])
  if details then reply[#reply + 1], reply[#reply + 2] = tonumber(heard[i + 1]), details end
end
return reply
