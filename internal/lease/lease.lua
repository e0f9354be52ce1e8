-- The lease: a string with a TTL that holds its owner's token. Rebuilds, cache
-- loads and plain locks all include this file, and have no other lock logic.

local call = redis.call

-- Lua would round a number of over 14 digits on its way into a string.
local function int(n) return string.format('%d', n) end

-- Redis's clock, in microseconds.
local function clock()
  local time = call('TIME')
  return tonumber(time[1]) * 1000000 + tonumber(time[2])
end

local lease = {}

-- Extends the lease if token owns it.
function lease.renew(lock, token, ttl)
  return call('GET', lock) == token and call('PEXPIRE', lock, ttl) == 1
end

-- Takes a free lease. A resent call finds its own token, and succeeds too.
function lease.acquire(lock, token, ttl)
  return call('SET', lock, token, 'NX', 'PX', ttl) or lease.renew(lock, token, ttl)
end

-- Frees the lease if token owns it.
function lease.release(lock, token)
  return call('GET', lock) == token and call('DEL', lock) == 1
end

-- release for at most 1,000 leases in two calls. Returns which were owned.
function lease.release_all(locks, tokens)
  local holders, owned, freed = call('MGET', unpack(locks)), {}, {}
  for i = 1, #locks do
    owned[i] = holders[i] == tokens[i]
    if owned[i] then freed[#freed + 1] = locks[i] end
  end
  if #freed > 0 then call('DEL', unpack(freed)) end
  return owned
end

-- The fencing token after last. Following the clock keeps it rising when last is lost.
function lease.fence(last, now_us)
  return int(math.max(tonumber(last or 0) + 1, now_us))
end
