-- Takes the leases of keys whose time has come. Safe to run twice.
-- Arguments: worker; number, which rises with each of its claims; token; lease; slots, counted in
--            keys; idle; batch, how many keys share a call to the source; vets.
-- Results:   rebuilds and their fence; next, the delay until there may be more to claim;
--            outgoing, an entry to forward; spellings.

local claim = require 'args'
local clock = require 'clock'
local commands = require 'include/commands'
local int = require 'int'
local keys = require 'include/keys'
local reply = require 'reply'

local call, SEPARATOR = redis.call, commands.SEPARATOR

-- A reply can be lost, and with it the names of the keys that were taken. So the
-- worker's last claim is remembered: its number, and then its keys.
local MEMO = keys.prefix .. 'claim:' .. claim.worker

local function remember(rebuilds)
  local parts = {int(claim.number)}
  for i, rebuild in ipairs(rebuilds) do parts[i + 1] = rebuild.key end
  call('SET', MEMO, table.concat(parts, SEPARATOR) .. SEPARATOR, 'PX', claim.lease)
end

local function remembered_keys(memo)
  local names = {}
  for name in string.gmatch(memo, SEPARATOR .. '([^' .. SEPARATOR .. ']*)') do names[#names + 1] = name end
  names[#names] = nil -- what follows the last separator
  return names
end

-- At a light load every worker would wake for each key, and all but one find nothing.
-- So an idle worker that got a key is the lookout, and the others come late in case it
-- has gone. One that is busy or late gives the post up, so that real work spreads over the fleet.
local LOOKOUT, LOOKOUT_TERM = keys.prefix .. 'lookout', '1000'
local LOOKOUT_LATENESS, STANDBY_LATENESS = 10, 100

local memo, lookout = unpack(call('MGET', MEMO, LOOKOUT))
memo = memo or '0'

local function update_lookout(results, lateness)
  local keeps_up = claim.idle and #results.rebuilds < claim.slots and lateness <= LOOKOUT_LATENESS
  if keeps_up and results.next then
    call('SET', LOOKOUT, claim.worker, 'PX', LOOKOUT_TERM)
  elseif lookout then
    call('DEL', LOOKOUT)
    if results.next then call('PUBLISH', keys.wake, int(results.next)) end
  end
end

local last_number = tonumber(string.match(memo, '^%d+'))
local is_overtaken, is_resent = claim.number < last_number, claim.number == last_number
if is_overtaken then return reply {next = 0} end
if is_resent then return reply(require('include/dispatch').take_again(remembered_keys(memo))) end

-- With nothing due, stop here, before the engine is loaded.
local next_due, next_lease_end = commands.lowest_score(keys.due), commands.lowest_score(keys.running)
if math.min(next_due, next_lease_end) > clock.now then
  commands.allow_writes_when_full(keys.absent)
  remember({})
  local is_standby = lookout and lookout ~= claim.worker
  if is_standby then next_due = next_due + STANDBY_LATENESS end
  return reply {next = clock.delay_until(math.min(next_due, next_lease_end))}
end

local results = require('include/dispatch').take(next_lease_end <= clock.now)
remember(results.rebuilds)
if #results.rebuilds > 0 then update_lookout(results, clock.now - next_due) end
return reply(results)
