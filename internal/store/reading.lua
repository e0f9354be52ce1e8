-- Tells all that says how far an aggregate's events have come, as of one moment. It writes nothing.
-- Keys:    state; events; the walks in order.
-- Returns: now; the fields below; the first two walks; and if there is a stream: its last ID; how many entries it has
--          had; how many it has; how many groups; the IDs of its first two entries from the cursor on.
local now = require('clock').now
local call = redis.call
local STATE, EVENTS, WALKS = unpack(KEYS)

local head = call('HMGET', STATE, '\255format', '\255epoch', '\255highest', '\255cursor', '\255passed',
  '\255history', '\255voided', '\255vouch', '\255definition')
if head[1] ~= '2' then return {now, head} end

local walks = call('ZRANGE', WALKS, '0', '1')
if call('EXISTS', EVENTS) == 0 then return {now, head, walks} end

local info, stream, cursor, ids = call('XINFO', 'STREAM', EVENTS), {}, head[4], {}
for i = 1, #info, 2 do stream[info[i]] = info[i + 1] end
if stream['last-generated-id'] ~= cursor then
  for i, entry in ipairs(call('XRANGE', EVENTS, cursor, '+', 'COUNT', '2')) do ids[i] = entry[1] end
end
return {now, head, walks, {stream['last-generated-id'], stream['entries-added'] or -1, stream['length'], stream['groups'] or 1, ids}}
