-- Records that a feed has caught up with a barrier. Safe to run twice.
-- Arguments: feed; number, the barrier's; pass (see Pass in barrier.go), which begins with that; channel.
local feed, number, pass, channel = unpack(ARGV)
local PASSES, ABSENT = unpack(KEYS)

require('overdraw')(ABSENT)
local last = string.match(redis.call('HGET', PASSES, feed) or '', '%d+')
if not last or tonumber(last) <= tonumber(number) then
  redis.call('HSET', PASSES, feed, pass)
  redis.call('PUBLISH', channel, feed)
end
return {}
