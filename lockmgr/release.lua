-- Frees the lock if token owns it, or else gives up token's place in the queue.
-- Then wakes the waiter whose turn it is. Safe to run twice.
-- Arguments: token; fence, if it was given one; channels, the prefix of managers' channels.
-- Returns:   owned, if token owned the lock, or did when this call was first sent.

local lease = require 'lease'

local token, fence, channels = unpack(ARGV)

local call = redis.call

local LOCK, FENCE, QUEUE = KEYS[1], KEYS[2], KEYS[3]

local freed = lease.release(LOCK, token)

if call('EXISTS', QUEUE) == 1 then
  local queue = require 'queue'
  if not freed then queue.remove(token) end
  local first = queue.head()
  if first and (freed or call('EXISTS', LOCK) == 0) then
    local its_manager = string.match(first, '^[^:]*')
    call('PUBLISH', channels .. its_manager, first)
  end
end

return {freed or call('GET', FENCE) == fence}
