-- Takes over a page of pending events. Redis tells of a deleted one only once, so
-- that is recorded in the same step. Safe to run twice.
-- ARGV: consumer, least idle time in milliseconds, cursor, count.
-- Returns: as XAUTOCLAIM does.

local reply = call('XAUTOCLAIM', EVENTS, GROUP, ARGV[2], ARGV[3], ARGV[4], 'COUNT', ARGV[5])
local lost = reply[3] or {}
if #lost > 0 then
  reject(lost[1], #lost .. ' events were lost: someone trimmed or deleted them before they were marked; invalidate all to be sure', '')
end
return reply
