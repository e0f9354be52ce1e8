-- Makes the worker's revision that of the stored values, by invalidating them
-- all. Of the workers that call it, and of resent calls, only the first has effect.
-- ARGV: the revision that the worker saw before it found no other one alive.
-- Returns: 1 if it invalidated.

if (meta.revision or '') ~= ARGV[2] then return 0 end
local had_one = meta.revision
if had_one then call('XADD', EVENTS, '*', 'all', '1', 'reason', 'definition changed') end
set_meta('revision', policy.revision)
return had_one and 1 or 0
