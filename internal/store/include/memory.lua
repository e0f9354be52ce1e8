-- How much room Redis has. As it fills, misses are refused first, since anyone may be
-- able to cause them; then producers, by Redis itself; and last the rebuilds that would grow it.

local aggregate = require 'include/aggregate'
local int = require 'int'
local keys = require 'include/keys'
local now = require('clock').now

local MIB = 1024 * 1024
local OVERSHOOT = 32 * MIB -- that commits may add past maxmemory, so that the fleet drains
local MOST_HEADROOM, HEADROOM_SHARE = 64 * MIB, 1 / 5 -- kept for producers
local LOOK_AGAIN, REPORTED_FOR = 2000, 5000

-- The bytes left below maxmemory, which may be negative, and maxmemory. Nothing if Redis has
-- no limit, makes its own room by eviction, or does not tell.
local function room()
  local info = redis.pcall('INFO', 'memory')
  if type(info) ~= 'string' then info = redis.call('GET', keys.memory) end -- see memory.go
  if not info or not string.find(info, 'maxmemory_policy:noeviction', 1, true) then return nil end
  local function number(name) return tonumber(string.match(info, '\n' .. name .. ':(%d+)') or 0) end
  local limit = number('maxmemory')
  if limit > 0 then return limit - number('used_memory') + number('mem_not_counted_for_evict'), limit end
end

local function is_nearly_full()
  local left, limit = room()
  return left and left < math.min(limit * HEADROOM_SHARE, MOST_HEADROOM)
end

local function is_past_overshoot() return (room() or 0) < -OVERSHOOT end

-- Notes that a rebuild waits for room, and returns when to look at it again.
local function wait_for_room()
  aggregate.set_meta('no_room', int(now))
  return now + LOOK_AGAIN
end

local function are_rebuilds_waiting() return now - tonumber(aggregate.meta.no_room or 0) < REPORTED_FOR end

return {
  is_nearly_full = is_nearly_full, is_past_overshoot = is_past_overshoot,
  wait_for_room = wait_for_room, are_rebuilds_waiting = are_rebuilds_waiting,
}
