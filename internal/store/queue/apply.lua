-- Runs the commands that Go has decided on, if what it read is still so. See transaction.go.
--
-- Each guard and each row of a command has an owner, which is one byte. An owner whose guard
-- fails loses its rows, and the others' rows apply. A resent call finds that its guards fail.
--
-- Keys:      state; a key that never exists.
-- Arguments: earliest and latest, between which Redis's time must be; drains, to write at maxmemory too;
--            a sorted set and a bound, under which its size must be; the guards' owners; their fields; their values;
--            commands. Each of those is a layout and then its words. A layout's bytes are the number of words before
--            the rows, the number in a row, and each row's owner. With no words in a row it is a tally: a field and a sign.
-- Returns:   now; whether Redis is full; 'late' or 'bound', if nothing was done for that reason;
--            the number of each guard that failed, and the value that it found.

local now = require('clock').now

local ARGV, call, byte = ARGV, redis.call, string.byte
local STATE, ABSENT = KEYS[1], KEYS[2]
local earliest, latest, drains, bounded, bound, owners = unpack(ARGV, 1, 6)
local LAST, EVERYONE = 0, 255 -- the owner that loses if any does, and the one whose loss is everyone's
local MOST_WORDS = 1000

local is_full = drains ~= '' and require('overdraw')(ABSENT)
if now < tonumber(earliest) or now > tonumber(latest) then return {now, is_full, 'late'} end

local guards, conflicts, lost = #owners, {}, nil
for done = 0, guards - 1, MOST_WORDS do
  local stored = call('HMGET', STATE, unpack(ARGV, 7 + done, 6 + math.min(done + MOST_WORDS, guards)))
  local expected = 6 + guards + done
  for i = 1, #stored do
    if (stored[i] or '') ~= ARGV[expected + i] then
      lost = lost or {[tostring(LAST)] = true}
      lost[tostring(byte(owners, done + i))] = true
      conflicts[#conflicts + 1] = done + i
      conflicts[#conflicts + 1] = stored[i]
    end
  end
end
if lost and lost[tostring(EVERYONE)] then return {now, is_full, false, conflicts} end
if not lost and bounded ~= '' and call('ZCARD', bounded) >= tonumber(bound) then return {now, is_full, 'bound'} end

-- Returns a command's words without the rows that are lost, and how many rows are left.
local function without_lost(layout, at, head, width)
  local words, rows = {unpack(ARGV, at + 1, at + head)}, 0
  for row = 0, #layout - 3 do
    if not lost[tostring(byte(layout, 3 + row))] then
      for i = 1, width do words[head + rows * width + i] = ARGV[at + head + row * width + i] end
      rows = rows + 1
    end
  end
  return words, rows
end

local at, final = 7 + 2 * guards, #ARGV
while at <= final do
  local layout = ARGV[at]
  local head, width = byte(layout, 1, 2)
  local rows, words = #layout - 2, nil
  local last = at + head + rows * width
  if lost then words, rows = without_lost(layout, at, head, width) end
  if rows > 0 then
    if width == 0 then
      call('HINCRBY', STATE, ARGV[at + 1], ARGV[at + 2] .. rows)
    elseif words then
      call(unpack(words))
    else
      call(unpack(ARGV, at + 1, last))
    end
  end
  at = last + 1
end
return {now, is_full, false, conflicts}
