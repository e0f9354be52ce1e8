-- Records a dependency, and when a process was last seen to run it. Safe to run twice.
-- Arguments: its ID; its record; a mark, if the process is leaving.
local now = require('clock').now
local DEPENDENCIES, BARRIER, ABSENT = unpack(KEYS)
local id, record, mark = unpack(ARGV)

require('overdraw')(ABSENT)
redis.call('HSET', BARRIER, 'seen ' .. id, require('int')(now) .. mark)
if redis.call('HSET', DEPENDENCIES, id, record) == 1 then redis.call('PUBLISH', BARRIER .. ':passed', id) end
return {}
