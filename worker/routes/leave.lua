-- Removes a consumer from its group, unless messages are pending on it: they
-- would be lost with it. Safe to run twice.
-- KEYS: the stream   ARGV: the group, the consumer   Returns: nothing.
local stream, group, consumer = KEYS[1], ARGV[1], ARGV[2]

local pending = redis.call('XPENDING', stream, group, '-', '+', 1, consumer)
if not pending or #pending == 0 then
  redis.call('XGROUP', 'DELCONSUMER', stream, group, consumer)
end
return {}
