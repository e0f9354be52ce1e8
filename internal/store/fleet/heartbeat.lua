-- Says that a process is alive, forgets those that have long been silent, and lists the rest. Safe to run twice.
-- Arguments: member; remembered, for how long a silent one is; details, if they may have changed; and for a worker:
--            the format that it writes; rejoin_time, in which all processes report to an emptied Redis;
--            with its details, lasting records: a hash, a field and a value for each.
-- Returns:   the stored format; whether the member is known; now; a number that changes with any details;
--            members, each followed by when it was heard.

local int = require 'int'
local now = require('clock').now

local call = redis.call
local HEARD, DETAILS, FORMAT, REJOINING, ABSENT = unpack(KEYS)
local member, remembered, details, format, rejoin_time = unpack(ARGV, 1, 5)
local EDITION = ''

require('overdraw')(ABSENT)
local stored = format and call('GET', FORMAT)
if stored and stored ~= format then return {stored} end

if details ~= '' then
  call('HSET', DETAILS, member, details)
  if format then
    call('SET', FORMAT, format)
    for i = 6, #ARGV, 3 do call('HSET', unpack(ARGV, i, i + 2)) end
    call('HINCRBY', DETAILS, EDITION, '1')
    call('PUBLISH', DETAILS, member)
  end
elseif not stored or not call('ZSCORE', HEARD, member) then
  call('SET', REJOINING, '1', 'PX', rejoin_time)
  return {format, false}
end
call('ZADD', HEARD, int(now), member)

for _, gone in ipairs(call('ZRANGEBYSCORE', HEARD, '-inf', int(now - remembered))) do
  call('ZREM', HEARD, gone)
  call('HDEL', DETAILS, gone)
end
if not format then return {false, true} end
return {format, true, now, call('HGET', DETAILS, EDITION), call('ZRANGE', HEARD, '0', '-1', 'WITHSCORES')}
