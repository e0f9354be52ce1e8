-- Opens every script on an aggregate.
--
-- KEYS[1] is the aggregate's meta hash; its other keys share that hash tag.
-- KEYS[2] never exists. Naming it makes Cluster refuse the whole script while
--         the slot migrates, rather than fail it half way.
-- ARGV[1] is the worker's policy. Others send '' and get the one last used.

local META = KEYS[1]
local PREFIX = string.sub(META, 1, -#'meta' - 1)
local EVENTS, GROUP = PREFIX .. 'events', 'settle'
local VALUE, LOCK, WORK = PREFIX .. 'value:', PREFIX .. 'lock:', PREFIX .. 'work'
local DUE, RUNNING, OWED = PREFIX .. 'due', PREFIX .. 'running', PREFIX .. 'owed'
local FAILING, REQUESTED = PREFIX .. 'failing', PREFIX .. 'requested'
local INDEX, EXPIRY, WALKS = PREFIX .. 'keys', PREFIX .. 'expiry', PREFIX .. 'walks'
local OUTGOING, WAKE, DONE = PREFIX .. 'outgoing', PREFIX .. 'wake', PREFIX .. 'done'

-- Joins keys in one string: UTF-8 never holds this byte.
local SEPARATOR = '\255'

local min, max = math.min, math.max
local now_us = clock()
local now = math.floor(now_us / 1000)

-- At maxmemory Redis lets a script go on writing once its first write has passed.
local function allow_when_full() call('DEL', KEYS[2]) end

local meta = call('HMGET', META, 'policy', 'epoch', 'highest', 'fence', 'paused', 'revision')
meta = {policy = meta[1], epoch = meta[2], highest = meta[3], fence = meta[4], paused = meta[5], revision = meta[6]}

local function set_meta(name, value)
  if meta[name] ~= value then
    meta[name] = value
    call('HSET', META, name, value)
  end
end

if ARGV[1] ~= '' then
  allow_when_full()
  set_meta('policy', ARGV[1])
end
local policy = meta.policy and cjson.decode(meta.policy)

-- Turns a reply of names and values into a table.
local function named(reply)
  local fields = {}
  for i = 1, #reply, 2 do fields[reply[i]] = reply[i + 1] end
  return fields
end

-- The lowest score of a sorted set, or infinity.
local function head(set)
  return tonumber(call('ZRANGE', set, 0, 0, 'WITHSCORES')[2]) or math.huge
end

-- Microseconds until a time in milliseconds, or -1 for never.
local function delay_until(at)
  return at == math.huge and -1 or max(at * 1000 - now_us, 0)
end
