-- Ends rebuilds that have no result, if their worker still owns the key. The
-- value and what it covers stay as they are. Safe to run twice.
-- Arguments: failures (see fail.go). With an error, transitions.fail has the key back off or
--            park. With none it is handed back, and is due again after the delay, if any.

local fence = require 'include/fence'
local records = require 'include/records'
local state = require 'include/state'
local transitions = require 'include/transitions'
local failures = require('args').failures
local now = require('clock').now

local function will_be_retried(record) return record.first or state.rebuild_period(record) end

local entries, owned = fence.release(failures)
for i, failure in ipairs(failures) do
  if owned[i] then
    local record = entries[i].record
    record.deaths = nil -- they count only in a row, and this worker has lived
    if failure.error then
      transitions.fail(record, failure)
      require('include/breaker').failed(entries[i], failure)
      local needs_trace = not will_be_retried(record) and not failure.invalid -- a bad key is the reader's own slip
      if needs_trace then require('include/unretried').note(entries[i].key, failure.error) end
      records.save(entries[i])
    else
      transitions.hand_back(record)
      records.save(entries[i], failure.delay and now + failure.delay)
    end
  end
end
records.flush()
return true
