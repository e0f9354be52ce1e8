-- Shuts code of format 1 out of an aggregate. Each of its scripts that changes a key begins with the hash meta,
-- and each of its reads with the sorted set owed. With strings in their place, all of those fail. Safe to run twice.
-- Returns: now; the aggregate's format; what meta held.

local call = redis.call
local STATE, ABSENT, META, OWED, FAILING, COPY = unpack(KEYS)
local TOMBSTONE = 'this aggregate is in storage format 2 or later; upgrade Settle'

require('overdraw')(ABSENT)
local meta = redis.pcall('HGETALL', META)
if not meta.err then
  if #meta > 0 then call('HSET', COPY, unpack(meta)) end
  call('UNLINK', OWED, FAILING) -- they follow from the records
  call('SET', OWED, TOMBSTONE)
  call('SET', META, TOMBSTONE)
end
return {require('clock').now, call('HGET', STATE, '\255format'), call('HGETALL', COPY)}
