-- Takes due keys out of their lanes, under one lease and one fence. It does not look into records: it puts
-- a line before each, by which Go knows that the key is running. Go puts back one that is not runnable after all.
-- Safe to run twice.
--
-- Keys:      state; a key that never exists; events.
-- Arguments: the field that notes the worker's definition; worker; number, which rises with each of its claims;
--            lease; calls, how many it can make to the source; size, how many keys each takes;
--            cap, on the fleet's calls; max_wait; idle, if the worker runs no rebuild.
-- Returns:   the format, unless the definition is not noted; now, in microseconds; whether Redis is full; when there may be
--            more to take; whether another worker owns the timer; leases that have ended; and if it took keys:
--            the claim; its lease's end; the keys; their records; the oldest unmarked event; the breaker; the spellings.

local clock = require 'clock'
local int = require 'int'

local call, min, max, NEVER = redis.call, math.min, math.max, math.huge
local STATE, ABSENT, EVENTS = unpack(KEYS)
local definition, worker, number, lease, calls, size, cap, max_wait, idle = unpack(ARGV)
local now, PREFIX = clock.now, string.sub(STATE, 1, -#'state' - 1)
local LEASES, CALLS, MEMO = PREFIX .. 'leases', PREFIX .. 'calls', PREFIX .. 'claimed:' .. worker

local format, is_noted, epoch, highest, cursor, last_fence, running, paused, probe, timer, breaker, spellings = unpack(call('HMGET', STATE,
  '\255format', definition, '\255epoch', '\255highest', '\255cursor', '\255fence', '\255running', '\255paused', '\255probe',
  '\255timer', '\255breaker', '\255spellings'))
if format ~= '2' then return {format} end
if not is_noted then return {false} end

local is_full = require('overdraw')(ABSENT)

-- A reply can be lost, and a request can come late. So the worker's last claim is remembered.
local last_number, last_claim = string.match(call('GET', MEMO) or '0 ', '^(%d+) (.*)')
if tonumber(number) <= tonumber(last_number) then
  local names, joined = {}, number == last_number and call('HGET', STATE, '\255claim:' .. last_claim)
  if not joined then return {format, clock.now_us, is_full, now} end
  for name in string.gmatch(joined, '([^\255]*)\255') do names[#names + 1] = name end
  return {
    format, clock.now_us, is_full, now, false, false,
    last_claim, call('ZSCORE', LEASES, last_claim), names, call('HMGET', STATE, unpack(names)), false, breaker, spellings,
  }
end

local lanes = require('lanes')(PREFIX, now)
local first_lease_end = lanes.lowest_score(LEASES)
local ended = first_lease_end <= now and call('ZRANGEBYSCORE', LEASES, '-inf', int(now), 'LIMIT', '0', '16')
local first_due = paused and NEVER or lanes.first_due()

-- At a light load every worker would wake for each key, and all but one find nothing. So an idle worker that
-- got a key owns the timer, and the others come late in case it has gone. One that is busy or late gives it up.
local TIMER_TERM, OWNER_LATENESS = 1000, 10
local timer_ends, owner = string.match(timer or '0 ', '^(%d+) (.*)')
local is_timer_owned = tonumber(timer_ends) > now

local function reply_empty(next_due)
  call('SET', MEMO, number .. ' ', 'PX', lease)
  local next_look = min(next_due, first_lease_end)
  return {format, clock.now_us, is_full, next_look < NEVER and next_look, is_timer_owned and owner ~= worker, ended}
end
if first_due > now then return reply_empty(first_due) end

calls, size, cap = tonumber(calls), tonumber(size), tonumber(cap)
local under_the_cap = cap > 0 and cap - call('ZCARD', CALLS) or NEVER
if under_the_cap <= 0 then return reply_empty(NEVER) end -- a call's end wakes the workers
local count = min(calls, under_the_cap) * size

-- While the breaker is open, one key goes through now and then.
local PROBE_EVERY, BREAKER_LAPSES = 500, 5000
local is_probe = probe and probe + BREAKER_LAPSES > now
if is_probe then
  if probe + PROBE_EVERY > now then return reply_empty(probe + PROBE_EVERY) end
  count = 1
end

-- A key only seems quiet while events from within its debounce are unmarked. But max_wait comes first.
local UNMARKED_POLL = 20
local claimed, _, unmarked = require('stream').look(STATE, EVENTS, epoch, highest, cursor)
local quiet_until = unmarked and min(tonumber(string.match(unmarked, '^%d+')), now) or now
local deadline = quiet_until < now and lanes.lowest_score(PREFIX .. 'stale') + max_wait or NEVER

local names = lanes.take(count, quiet_until, deadline <= now and now - max_wait, is_probe, STATE)
local next_due = lanes.first_due()
if #names < count and next_due <= now and quiet_until < now then
  next_due = min(now + UNMARKED_POLL, deadline > now and deadline or NEVER)
end
if #names == 0 then return reply_empty(next_due) end

local fence, lease_ends = require('lease').fence(last_fence, clock.now_us), int(now + lease + 1)
local claim = fence .. ' ' .. claimed .. ' ' .. worker .. ':' .. number
call('ZADD', LEASES, lease_ends, claim)
call('SET', MEMO, number .. ' ' .. claim, 'PX', lease)
if cap > 0 then
  local made = math.ceil(#names / size)
  for i = 0, made - 1 do call('ZADD', CALLS, '0', fence .. ':' .. i) end
  if made == under_the_cap then next_due = NEVER end
end

local keeps_up = idle ~= '' and #names < count and now - first_due <= OWNER_LATENESS
if is_timer_owned and not keeps_up and next_due < NEVER then call('PUBLISH', PREFIX .. 'wake', '0 ' .. worker) end
local fields = {
  '\255claim:' .. claim, table.concat(names, '\255') .. '\255', '\255fence', fence, '\255running', int((running or 0) + #names),
  '\255timer', (keeps_up and int(now + TIMER_TERM) or '0') .. ' ' .. worker,
}
if is_probe then
  call('HSET', STATE, '\255probe', int(now))
  next_due = max(next_due, now + PROBE_EVERY)
end

local MOST_WORDS = 1000
local records, line, words = call('HMGET', STATE, unpack(names)), 'run ' .. claim .. '\n', #fields
for i = 1, #names do
  if words == MOST_WORDS then
    call('HSET', STATE, unpack(fields, 1, words))
    words = 0
  end
  records[i] = line .. (records[i] or '')
  fields[words + 1], fields[words + 2], words = names[i], records[i], words + 2
end
call('HSET', STATE, unpack(fields, 1, words))

return {
  format, clock.now_us, is_full, min(next_due, first_lease_end, tonumber(lease_ends)), false, ended,
  claim, lease_ends, names, records, unmarked or false, breaker, spellings,
}
