-- Gives a value that is being read a new life, through a rebuild, before it
-- expires. Safe to run twice.
-- ARGV: key; the expiry that the reader saw.

local entry = load({ARGV[2]})[1]
local r = entry.r
if policy and r.expires == tonumber(ARGV[3]) then
  r.extend = true
  if not is_busy(r) and not is_backing_off(r) then r.asked = now end
  save(entry)
  flush()
end
return 1
