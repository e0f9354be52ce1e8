-- Notes how a relay's triggers spell the aggregate's keys; claim.lua hands that to the workers. Safe to run twice.
-- Arguments: spellings; patience, after which another's that was not noted again is dropped; life, of them all.

local aggregate = require 'include/aggregate'
local args = require 'args'
local commands = require 'include/commands'
local int = require 'int'
local keys = require 'include/keys'
local now = require('clock').now

local call = redis.call

commands.allow_writes_when_full(keys.absent)

-- A worker that has no relay of its own may have built a key that these would refuse, or tag.
local is_new = not call('ZSCORE', keys.spellings, args.spellings)
if is_new and aggregate.meta.unvetted and call('EXISTS', keys.index) == 1 then
  call('XADD', keys.events, '*', 'all', 'true', 'reason', 'spelling changed')
end

aggregate.set_meta('spelled', '1')
call('ZADD', keys.spellings, int(now), args.spellings)
for _, old in ipairs(call('ZRANGEBYSCORE', keys.spellings, '-inf', int(now - args.patience))) do call('ZREM', keys.spellings, old) end
call('PEXPIRE', keys.spellings, args.life)
return true
