-- Begins an aggregate's state, unless that has been done. Safe to run twice.
-- Keys:      state; a key that never exists; sets that follow from the records, of which there are none yet.
-- Arguments: the fields of the head, with their values.

local STATE, ABSENT = unpack(KEYS)

require('overdraw')(ABSENT)
if redis.call('HGET', STATE, '\255format') then return {} end
redis.call('UNLINK', unpack(KEYS, 3))
redis.call('HSET', STATE, unpack(ARGV))
return {}
