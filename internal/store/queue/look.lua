-- Tells the time, and how far an aggregate's events have come. Safe to run twice.
-- Keys:    state; a key that never exists; events.
-- Returns: now; the format; the position of the stream's end; the cursor; the oldest unmarked event.

local now = require('clock').now

local STATE, EVENTS = KEYS[1], KEYS[3]

local format, epoch, highest, cursor = unpack(redis.call('HMGET', STATE, '\255format', '\255epoch', '\255highest', '\255cursor'))
if format ~= '2' and format ~= 'migrating' then return {now, format} end
return {now, format, require('stream')(STATE, EVENTS, epoch, highest, cursor)}
