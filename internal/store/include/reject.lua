-- Records an event that can never be valid.
local function reject(source, cause, event)
  call('XADD', PREFIX .. 'rejected', 'MAXLEN', '~', 1000, '*', 'source', source, 'cause', cause, 'event', event)
end
