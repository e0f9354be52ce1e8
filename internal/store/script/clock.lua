-- Redis's clock, read once for the whole script: in milliseconds, and in microseconds.

local time = redis.call('TIME')
local now_us = time[1] * 1000000 + time[2]

return {now = math.floor(now_us / 1000), now_us = now_us}
