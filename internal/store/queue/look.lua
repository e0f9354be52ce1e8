-- Tells the time, and how far an aggregate's events have come. Safe to run twice.
-- Keys:    state; a key that never exists; events.
-- Returns: now; the format; the position of the stream's end; the cursor; the oldest unmarked event; whether marks
--          count entries; and if so, how many after the cursor are gone from the stream.
local now = require('clock').now
local stream = require 'stream'
local STATE, EVENTS = KEYS[1], KEYS[3]

local format, epoch, highest, cursor, passed = unpack(redis.call('HMGET', STATE,
  '\255format', '\255epoch', '\255highest', '\255cursor', '\255passed'))
if format ~= '2' and format ~= 'migrating' then return {now, format} end

local position, current_cursor, unmarked, is_cursor_gone = stream.look(STATE, EVENTS, epoch, highest, cursor)
passed = current_cursor == cursor and passed
return {now, format, position, current_cursor, unmarked or false, passed and true, passed and is_cursor_gone and stream.gone(EVENTS) - passed}
