-- Records that a feed has caught up with a barrier. Safe to run twice.
-- Arguments: feed; number, the barrier's; pass (see Pass in barrier.go).

local feed, number, pass = unpack(ARGV)

local BARRIER, ABSENT = unpack(KEYS)

require('overdraw')(ABSENT)
local last = redis.call('HGET', BARRIER, feed)
if not last or tonumber(cjson.decode(last).barrier) < tonumber(number) then
  redis.call('HSET', BARRIER, feed, pass)
  redis.call('PUBLISH', BARRIER .. ':passed', feed)
end
return {}
