-- Leaves a reading of Redis's memory for include/memory.lua. Safe to run twice.
-- Arguments: info, lines of INFO; life, after which the reading counts no more.

local args = require 'args'
local commands = require 'include/commands'
local keys = require 'include/keys'

commands.allow_writes_when_full(keys.absent)
redis.call('SET', keys.memory, args.info, 'PX', args.life)
return true
