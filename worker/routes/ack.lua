-- Acknowledges entries, and counts those that were still pending. Safe to run twice.
-- Keys:      the stream; its ledger.
-- Arguments: the group; IDs.
local acknowledged = redis.call('XACK', KEYS[1], unpack(ARGV))
if acknowledged > 0 then redis.call('HINCRBY', KEYS[2], 'acknowledged', acknowledged) end
return {acknowledged}
