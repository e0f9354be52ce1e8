-- The policy, as rules on a key's record. Times are in milliseconds.
--
-- A record exists only while there is something to do or remember:
--   covers, started  the position that the stored value covers, and when its rebuild began
--   expires          when the stored value's life ends: 0 for never, nil with no value
--   first, last      the pending burst, with its events, reason and traces; last outlives it
--   urgent           why the burst skips the debounce: 'now', 'leading' or 'retry'
--   asked            a rebuild is wanted from this time on, with no event behind it
--   waited, extend   readers wait for a rebuild; a reader wants the value to live on
--   run              the running rebuild: its fence, the position claimed, and its burst
--   ended            when the last rebuild ended
--   failures, deaths, error, invalid, tried, retry, parked   see abandon
--   due              its score in the due set

local MIN_BACKOFF, MAX_BACKOFF = 250, 60000
local TRACES_KEPT = 8 * 56 - 1 -- eight traceparents, with spaces between

local function is_busy(r) return (r.first or r.asked or r.run) ~= nil end

-- The time of the oldest event that no committed rebuild covers.
local function owed_since(r) return r.run and r.run.first or r.first end

local function is_expired(r) return r.expires and r.expires > 0 and r.expires <= now end

local function is_backing_off(r) return r.error and not r.run and (r.parked or (r.retry or 0) > now) end

-- Times are rounded down, so one more millisecond keeps a wait from ending early.
local function after(time, wait) return time and wait > 0 and time + wait + 1 or 0 end

local function started_at(fence) return math.floor(tonumber(fence) / 1000) end

-- When the next rebuild may start, if one is wanted.
local function start_at(r)
  local at
  if r.run or r.parked then
    return nil
  elseif r.asked then
    at = min(r.asked, r.first or r.asked)
  elseif r.first then
    at = r.urgent and r.first or min(max(after(r.last, policy.debounce), r.first), r.first + policy.max_wait)
  elseif r.expires and policy.refresh > 0 then
    at = r.retry or (r.ended or r.started) + policy.refresh
  else
    return nil
  end
  return max(at, r.retry or 0, after(r.ended, policy.cooldown))
end

-- When claim should next look at the key: to rebuild it, or to forget it.
local function due_at(r)
  if r.parked then return policy.ttl > 0 and r.ended + policy.ttl or nil end
  local at = start_at(r)
  if is_busy(r) then return at end
  if at then return r.expires > 0 and min(at, r.expires) or at end
  -- A failure is remembered past its delay, so that steady readers back off further.
  at = max(after(r.ended, policy.cooldown), policy.leading and after(r.last, policy.debounce) or 0, r.retry and 2 * r.retry - r.ended or 0)
  return at > now and at or nil
end

-- Notes a burst of events, from tick low to tick high. Returns whether that
-- changed anything. Noting a burst twice changes only its count.
local function note(r, burst)
  local run, high, low = r.run, meta.epoch .. burst.high, meta.epoch .. burst.low
  if high <= (r.covers or '') or r.parked and high <= r.tried then return false end
  if policy.lazy and not (r.expires or r.waited or is_busy(r)) then return false end

  local joins_run = run and high <= run.claimed
  local covered, since = r.covers, r.started
  if run and not joins_run then covered, since = run.claimed, started_at(run.fence) end
  local last, events = time_of(burst.high), burst.events
  local first = low == high and last or time_of(burst.low)
  if low <= (covered or '') then
    -- The burst straddles a rebuild's start; only its end is sure to be new.
    first, events = min(max(first, since), last), min(events, 1)
  end

  if joins_run then
    -- No follow-up, but the rebuild is now owed: it is retried if it fails.
    run.first = min(run.first or first, first)
  else
    if policy.leading and not r.first and first >= after(r.last, policy.debounce) then r.urgent = 'leading' end
    if burst.now and high > (r.tried or '') then r.urgent, r.retry = 'now', nil end
    if burst.reason and (not r.reason or last >= r.last) then r.reason = burst.reason end
    if burst.traces then r.traces = string.sub(r.traces and r.traces .. ' ' .. burst.traces or burst.traces, -TRACES_KEPT) end
    r.first, r.events, r.parked = min(r.first or first, first), (r.events or 0) + events, nil
  end
  r.last = max(r.last or last, last)
  return true
end

-- Ends the running rebuild with nothing stored, and makes its burst pending again.
-- With a failure {error, delay, permanent, invalid}, the key backs off or parks;
-- one that only a reader wanted is not tried again.
local function abandon(r, failure)
  local run, followed = r.run, r.first
  r.run = nil
  if run.first then
    r.first, r.last, r.urgent = min(run.first, r.first or run.first), r.last or run.first, r.urgent or 'retry'
    r.events, r.reason, r.traces = (r.events or 0) + (run.events or 0), r.reason or run.reason, r.traces or run.traces
  end
  if not failure then
    r.asked = not r.first and now or nil
    return
  end
  r.failures, r.ended, r.tried, r.waited = (r.failures or 0) + 1, now, run.claimed, nil
  r.error, r.invalid, r.retry = failure.error, failure.invalid or nil, nil
  if failure.permanent and run.first and not followed then
    r.parked, r.urgent = true, nil
  elseif r.urgent ~= 'now' then
    -- Up to half again, as jitter.
    local backoff = min(MIN_BACKOFF * 2 ^ min(r.failures - 1, 20), MAX_BACKOFF / 1.5) * (1 + math.random() / 2)
    r.retry = now + math.floor(max(backoff, failure.delay or 0))
  end
end
