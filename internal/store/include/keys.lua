-- The names of an aggregate's Redis keys. docs/architecture.md says what each holds.
--
-- KEYS[1] is the aggregate's meta hash; its other keys share that hash tag.
-- KEYS[2] never exists. Naming it makes Cluster refuse the whole script while
--         the slot migrates, rather than fail it half way.

local prefix = string.sub(KEYS[1], 1, -#'meta' - 1)

return {
  prefix = prefix,
  meta = KEYS[1],
  absent = KEYS[2],
  events = prefix .. 'events',
  work = prefix .. 'work',
  due = prefix .. 'due',
  running = prefix .. 'running',
  owed = prefix .. 'owed',
  failing = prefix .. 'failing',
  requested = prefix .. 'requested',
  index = prefix .. 'keys',
  expiry = prefix .. 'expiry',
  walks = prefix .. 'walks',
  outgoing = prefix .. 'outgoing',
  spellings = prefix .. 'spellings',
  memory = prefix .. 'memory',
  wake = prefix .. 'wake',
  done = prefix .. 'done',

  -- These two are followed by a key.
  value = prefix .. 'value:',
  lock = prefix .. 'lock:',
}
