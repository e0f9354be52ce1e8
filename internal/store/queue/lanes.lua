-- Who goes next, when more keys are due than a claim has room for. The lanes give one key each in turn, so
-- none starves and one that is alone gets all the room. The tenants' lanes together count as one. They take turns by
-- their rota, in which one that was served goes to the back: another's first key is behind only one of its keys.

local int = require 'int'

local call, min, NEVER = redis.call, math.min, math.huge

local function lowest_score(set) return tonumber(call('ZRANGE', set, '0', '0', 'WITHSCORES')[2]) or NEVER end

-- Takes a key from each queue in turn, beginning after the offset. Returns the keys, and the lane of each.
local function interleave(queues, count, offset)
  local names, lanes = {}, {}
  for round = 1, count do
    local before = #names
    for i = 1, #queues do
      local queue = queues[(offset + i - 1) % #queues + 1]
      if queue.names[round] and #names < count then
        names[#names + 1], lanes[#names + 1] = queue.names[round], queue.lane or queue.lanes[round]
      end
    end
    if #names == before then break end
  end
  return {names = names, lanes = lanes}
end

return function(prefix, now)
  local WAITING = prefix .. 'waiting:'
  local AWAITED, EVENTS, ROTA = WAITING .. 'awaited', WAITING .. 'events', WAITING .. 'tenants'
  local RETRIES, BULK = WAITING .. 'retries', WAITING .. 'bulk'
  local due, SETS = {}, {AWAITED, EVENTS, ROTA, RETRIES, BULK}
  if call('EXISTS', AWAITED, ROTA, RETRIES, BULK) == 0 then SETS = {EVENTS} end -- as is usual, and one call is cheaper than four

  -- When the first key is due. It asks only about the sets that have changed since the last call.
  local function first_due()
    local first = NEVER
    for _, set in ipairs(SETS) do
      due[set] = due[set] or math.floor(lowest_score(set) / (set == ROTA and 1000 or 1)) -- turns are in microseconds
      first = min(first, due[set])
    end
    return first
  end

  -- Of too many to look through, it adds the first. Go puts back those that are early, behind the rest.
  local function add_overdue(names, most, lane, after, overdue)
    local MOST_SEEN, STALE = 128, prefix .. 'stale'
    local unsure = call('ZRANGEBYSCORE', lane, '(' .. int(after), int(now), 'LIMIT', '0', int(MOST_SEEN))
    for _, name in ipairs(unsure) do
      if #names == most then return end
      if #unsure == MOST_SEEN or (tonumber(call('ZSCORE', STALE, name)) or 0) <= overdue then names[#names + 1] = name end
    end
  end

  -- Takes up to count keys out of their lanes. From the lanes of events it takes those that were
  -- due by quiet_until, and later ones only if they have been stale since overdue, which may be false.
  local function take(count, quiet_until, overdue, is_probe, state)
    local function queue_of(lane, most, latest)
      -- A run of bad keys may be what opened the breaker. The key that came last is least likely to be one.
      local is_last_first = is_probe and lane ~= RETRIES
      local names = is_last_first and call('ZRANGE', lane, int(latest), '-inf', 'BYSCORE', 'REV', 'LIMIT', '0', int(most))
      names = names or call('ZRANGEBYSCORE', lane, '-inf', int(latest), 'LIMIT', '0', int(most))
      if overdue and latest < now and #names < most then add_overdue(names, most, lane, latest, overdue) end
      return {lane = lane, names = names}
    end

    local queues, tenants = {}, {}
    for _, set in ipairs(SETS) do
      if due[set] <= now then
        local queue
        if set == ROTA then
          local turns = call('ZRANGEBYSCORE', ROTA, '-inf', int(now * 1000 + 999), 'LIMIT', '0', int(count))
          for i, lane in ipairs(turns) do tenants[i] = queue_of(lane, math.ceil(count / #turns), quiet_until) end
          queue = interleave(tenants, count, 0)
        else
          queue = queue_of(set, count, set == EVENTS and quiet_until or now)
        end
        if #queue.names > 0 then queues[#queues + 1] = queue end
        due[set] = nil
      end
    end

    -- With room for one key, only the lane that begins gets any. So that moves on, fleet-wide.
    local taken = queues[1] or {names = {}, lanes = {}}
    if #queues > 1 then taken = interleave(queues, count, call('HINCRBY', state, '\255turn', '1')) end
    local served = {}
    if taken.lane then
      served[taken.lane] = taken.names
    else
      for i, lane in ipairs(taken.lanes) do
        served[lane] = served[lane] or {}
        table.insert(served[lane], taken.names[i])
      end
    end
    for lane, names in pairs(served) do call('ZREM', lane, unpack(names)) end

    for _, tenant in ipairs(tenants) do
      if served[tenant.lane] or #tenant.names == 0 then -- its first key may have moved later since its turn was set
        local first = lowest_score(tenant.lane)
        local turn = math.max(first * 1000, require('clock').now_us)
        if first == NEVER then call('ZREM', ROTA, tenant.lane) else call('ZADD', ROTA, int(turn), tenant.lane) end
      end
    end
    return taken.names
  end

  return {lowest_score = lowest_score, first_due = first_due, take = take}
end
