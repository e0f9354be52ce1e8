-- Lists the processes that were heard lately. Writes nothing.
-- Arguments: patience, the milliseconds after which a silent one is left out.
-- Returns:   for each, when it was heard, for how long it has been silent, and its details.

local int = require 'int'
local now = require('clock').now

local HEARD, DETAILS = unpack(KEYS)

local members, heard = {}, redis.call('ZRANGEBYSCORE', HEARD, int(now - ARGV[1]), '+inf', 'WITHSCORES')
for i = 1, #heard, 2 do
  local details = redis.call('HGET', DETAILS, heard[i])
  if details then members[#members + 1] = {heard[i + 1], now - heard[i + 1], details} end
end
return members
