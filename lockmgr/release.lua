-- Frees the lock if token owns it, or else gives up token's place in the queue.
-- Then wakes the waiter whose turn it is. Safe to run twice.
-- ARGV: also the caller's fence.
-- Returns: 1 if token owned the lock, or did when this call was first sent.

local owned = lease.release(LOCK, token)
if not owned then dequeue(token) end
local first = head()
if first and (owned or call('EXISTS', LOCK) == 0) then
  call('PUBLISH', channels .. string.match(first, '^[^:]*'), first)
end
return (owned or call('GET', FENCE) == ARGV[3]) and 1 or 0
