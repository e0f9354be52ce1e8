-- Lists the oldest outgoing entries.
-- ARGV: their least age, in milliseconds.
-- Returns: up to 100 IDs.

local entries = call('XRANGE', OUTGOING, '-', int(now - tonumber(ARGV[2])), 'COUNT', 100)
for i = 1, #entries do entries[i] = entries[i][1] end
return entries
