-- Checks that each entry that a stream has had is acknowledged, pending or unread. See ledger.go. Safe to run twice.
-- It makes the consumer group if that is missing, so that the count begins with it.
-- Keys:      the stream; its ledger.
-- Arguments: the group; the server's replication ID; the number of a loss that has been made good, if one has.
-- Returns:   whether it could count; and if a loss is yet to be made good, its number and its cause.
local int = require 'int'
local call = redis.call
local STREAM, LEDGER = unpack(KEYS)
local group_name, server, mended = unpack(ARGV)
local MOST_UNREAD = 20000

local offset, last_gone, last_server, acknowledged = unpack(call('HMGET', LEDGER, 'offset', 'gone', 'server', 'acknowledged'))
offset = tonumber(offset)

local function note(...)
  call('HDEL', LEDGER, '') -- a first write that passes at maxmemory
  call('HSET', LEDGER, ...)
end

local function lose(cause)
  note('cause', cause)
  call('HINCRBY', LEDGER, 'losses', '1')
end

local function by_name(list)
  local fields = {}
  for i = 1, #list, 2 do fields[list[i]] = list[i + 1] end
  return fields
end

local function find_group()
  for _, listed in ipairs(call('EXISTS', STREAM) == 1 and call('XINFO', 'GROUPS', STREAM) or {}) do
    listed = by_name(listed)
    if listed['name'] == group_name then return listed end
  end
end

local function count()
  local group, is_new = find_group(), false
  if not group then
    if last_server then lose('its stream or its consumer group was deleted') end
    note('server', server)
    call('XGROUP', 'CREATE', STREAM, group_name, '0', 'MKSTREAM')
    group, is_new = find_group(), true
  elseif server ~= last_server then
    if last_server and last_server ~= '' and server ~= '' then lose('the Redis of its stream has restarted or failed over') end
    note('server', server)
  end

  local stream = by_name(call('XINFO', 'STREAM', STREAM))
  if not stream['entries-added'] then return true end
  local gone, unread = int(stream['entries-added'] - stream['length']), 0

  -- To count the unread costs time, and is not needed while nothing has left the stream.
  if is_new then
    unread = stream['length']
  elseif group['last-delivered-id'] ~= stream['last-generated-id'] then
    if offset and gone == last_gone then return true end
    unread = #call('XRANGE', STREAM, '(' .. group['last-delivered-id'], '+', 'COUNT', int(MOST_UNREAD))
    if unread == MOST_UNREAD then
      if not last_gone then note('gone', gone) end
      return false
    end
  end

  local unaccounted = stream['entries-added'] - (acknowledged or 0) - group['pending'] - unread
  local has_left_uncounted = not offset and last_gone and gone ~= last_gone
  local is_short = offset and unaccounted ~= offset
  if not is_new and (has_left_uncounted or is_short) then lose('messages were trimmed or deleted before they were handled') end
  if unaccounted ~= offset or gone ~= last_gone then note('offset', int(unaccounted), 'gone', gone) end
  return true
end

if mended == call('HGET', LEDGER, 'losses') then call('HDEL', LEDGER, 'cause') end
local is_counted = count()
return {is_counted, unpack(call('HMGET', LEDGER, 'losses', 'cause'))}
