-- Writes a whole number for Redis. Left to itself, Lua is slow at that, and rounds to 14 digits.
return function(n) return string.format('%d', n) end
