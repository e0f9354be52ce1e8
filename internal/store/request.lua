-- Reads a key for those who wait on it and, in the same step, asks for the
-- rebuild that they lack. Safe to run twice.
-- ARGV: key; the highest tick that a reader needs covered, or ''; 1 if a reader
--       needs an event of its own; 1 if one waits for all events so far; the
--       fence of the value that the caller has already.
-- Returns: 'unknown', 'refused', 'failed', 'invalid' or 'ok'; the error; the ticks of
--          the stream's end, of what the value covers, of what the failed rebuild
--          claimed and of the oldest unmarked event; 1 if the key is owed; and
--          the value, '=' if the caller has it, or ''.

local key, needed, wants_event, wants_fresh, known = ARGV[2], ARGV[3], ARGV[4] == '1', ARGV[5] == '1', ARGV[6]

-- Someone is waiting, so a miss goes ahead of keys that have been due for less than this.
local HEAD_START = 60000

if not policy then return {'unknown', '', '', '', '', '', 0, ''} end

local last, entry = stream_end(), load({key})[1]
local r, covers, _, fence = entry.r, header(key)
if not covers then r.expires = nil end
covers = current(covers)
wants_event = wants_event or needed > last

local status = 'ok'
if not fence or wants_event or needed > covers or wants_fresh and owed_since(r) then
  if not r.waited and call('ZCARD', REQUESTED) >= policy.max_requested then
    status = 'refused'
  else
    if wants_event then
      call('XADD', EVENTS, '*', 'key', key)
      last = stream_end()
      needed = last
    end
    r.waited = true
    -- Marking the receipt here makes the read independent of ingest, and of a lost event.
    if needed > covers then note(r, {low = needed, high = needed, events = 0}) end
    if is_backing_off(r) then
      status = r.invalid and 'invalid' or 'failed'
      if r.parked or not fence then r.waited = entry.waited end
    elseif not fence and not r.run then
      r.asked = r.asked or now - HEAD_START
    end
    save(entry)
    flush()
  end
end

local unmarked = wants_fresh and (call('EXISTS', WALKS) == 1 and tick('0-0') or oldest_unmarked()) or ''
local value = fence and (fence == known and '=' or call('GET', VALUE .. key)) or ''
return {status, r.error or '', last, covers, current(r.tried), unmarked, owed_since(r) and 1 or 0, value}
