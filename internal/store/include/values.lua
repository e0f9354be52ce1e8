-- A key's stored value: a header line, then its bytes. value.go has the layout.

local keys = require 'include/keys'

local call = redis.call

-- The fields that scripts need of the header, or nil if the key has no value.
local function header(key)
  local start = call('GETRANGE', keys.value .. key, '0', '179')
  local covers, expires, fence, version, built, digest, ttl, absent =
    string.match(start, '^(%d+) (%d+) (%d+) (%d+) (%d+) (%S+) %d+ (%d+) ([01])')
  return covers and {
    covers = covers, expires = tonumber(expires), fence = fence, version = version, built = built, digest = digest, ttl = ttl,
    is_absent = absent == '1',
  }
end

-- Whether the key's stored value has at least that many bytes, with its header.
local function is_as_long_as(key, length)
  local last = string.format('%d', math.max(length - 1, 0))
  return call('GETRANGE', keys.value .. key, last, last) ~= ''
end

-- When a rebuild began: its fence is Redis's time in microseconds, or just past it.
local function started_at(fence) return math.floor(tonumber(fence) / 1000) end

return {header = header, is_as_long_as = is_as_long_as, started_at = started_at}
