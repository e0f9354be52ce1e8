-- Redis's clock, read once for the whole script. Times are in milliseconds unless named _us.

local call = redis.call

local LONGEST_DELAY_US = 24 * 3600 * 1000000

local time = call('TIME')
local now_us = tonumber(time[1]) * 1000000 + tonumber(time[2])

-- Microseconds until a time, for Go to sleep, or nil for never.
local function delay_until(at)
  if at == math.huge then return nil end
  return math.min(math.max(at * 1000 - now_us, 0), LONGEST_DELAY_US)
end

return {now = math.floor(now_us / 1000), now_us = now_us, delay_until = delay_until}
