-- What holds for an aggregate as a whole: its meta hash, and its policy.
--
-- A worker sends its policy with every script. Others send none, and get the one
-- last used, or nil if no worker has ever run the aggregate.

local commands = require 'include/commands'
local keys = require 'include/keys'

local call = redis.call

local stored = call('HMGET', keys.meta,
  'policy', 'epoch', 'highest', 'fence', 'paused', 'revision', 'breaker', 'no_room', 'sorted', 'tagged', 'audited',
  'spelled', 'unvetted')
local meta = {
  policy = stored[1], epoch = stored[2], highest = stored[3], fence = stored[4], paused = stored[5], revision = stored[6],
  breaker = stored[7], no_room = stored[8], sorted = stored[9], tagged = stored[10], audited = stored[11],
  spelled = stored[12], unvetted = stored[13],
}

local function set_meta(name, value)
  if meta[name] ~= value then
    meta[name] = value
    call('HSET', keys.meta, name, value)
  end
end

local workers_policy, is_full = require('args').policy, false
if workers_policy then
  -- The fleet must drain even while producers are refused.
  is_full = commands.allow_writes_when_full(keys.absent)
  if workers_policy ~= meta.policy then
    -- Every worker, of any release, leaves its policy here. So none goes unnoticed.
    local wirings = require 'include/wirings'
    if meta.policy then wirings.note(cjson.decode(meta.policy)) end
    wirings.note(cjson.decode(workers_policy))
    set_meta('policy', workers_policy)
  end
end

return {meta = meta, set_meta = set_meta, is_full = is_full, policy = meta.policy and cjson.decode(meta.policy) or nil}
