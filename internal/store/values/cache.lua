-- One key of a look-aside cache. Its version exists only during a load.

local call = redis.call

local VALUE, LOCK, VERSION = unpack(KEYS)

-- Stores an entry for ttl milliseconds, or for ever if that is 0.
local function store(entry, ttl)
  if ttl ~= '0' then call('SET', VALUE, entry, 'PX', ttl) else call('SET', VALUE, entry) end
end

return {VALUE = VALUE, LOCK = LOCK, VERSION = VERSION, store = store}
