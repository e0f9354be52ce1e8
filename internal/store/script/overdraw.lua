-- Lets the script write at maxmemory, and returns whether Redis is that full. Redis lets a script go on writing
-- once its first write has passed. Neither of these changes anything, and only the first is refused then.
return function(absent_key)
  local is_full = type(redis.pcall('SET', absent_key, '', 'XX')) == 'table'
  if is_full then redis.call('DEL', absent_key) end
  return is_full
end
