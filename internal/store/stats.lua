-- Counts an aggregate's work in O(log n). Writes nothing.
-- Returns: JSON of Stats.

local group = groups()
local backlog = call('XLEN', EVENTS)
local unmarked = oldest_unmarked()
if not unmarked then
  backlog = 0
elseif group and group['entries-read'] and group.lag then
  backlog = group.pending + group.lag
end -- Otherwise Redis cannot tell, and the length is an upper bound.

local owed = head(OWED)
local oldest = min(owed, unmarked and time_of(unmarked) or math.huge, now)
local running, runnable = call('ZCARD', RUNNING), meta.paused and 0 or call('ZCOUNT', DUE, '-inf', int(now))
-- Keys held back by the cap would not run on more replicas either.
if policy and policy.concurrency > 0 then runnable = min(runnable, max(policy.concurrency - running, 0)) end

local last_failed = load(call('ZREVRANGE', FAILING, 0, 0))[1]
local totals = call('HMGET', META, 'events', 'rebuilds')
return cjson.encode({
  paused = meta.paused ~= false, backlog = backlog, walks = call('HLEN', WALKS), outgoing = call('XLEN', OUTGOING),
  keys = call('ZCARD', INDEX), pending = call('ZCARD', OWED), runnable = runnable, running = running,
  failing = call('ZCARD', FAILING), requested = call('ZCARD', REQUESTED), rejected = call('XLEN', PREFIX .. 'rejected'),
  oldest_wait = now - oldest, last_error = last_failed and last_failed.r.error,
  events = tonumber(totals[1] or 0), rebuilds = tonumber(totals[2] or 0),
  unmarked = unmarked, owed_since = owed < math.huge and owed or nil,
})
