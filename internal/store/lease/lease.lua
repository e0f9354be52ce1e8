-- The lease: a string with a TTL that holds its owner's token. Cache loads,
-- turns and plain locks all require this file. Rebuilds share its fence.

local call = redis.call

-- Extends the lease if token owns it.
local function renew(lock, token, ttl)
  return call('GET', lock) == token and call('PEXPIRE', lock, ttl) == 1
end

-- Takes a free lease. A resent call finds its own token, and succeeds too.
local function acquire(lock, token, ttl)
  return call('SET', lock, token, 'NX', 'PX', ttl) or renew(lock, token, ttl)
end

-- Frees the lease if token owns it.
local function release(lock, token)
  return call('GET', lock) == token and call('DEL', lock) == 1
end

-- The fencing token after last. Following the clock keeps it rising when last is lost.
local function fence(last, now_us)
  return string.format('%d', math.max(tonumber(last or 0) + 1, now_us))
end

return {renew = renew, acquire = acquire, release = release, fence = fence}
