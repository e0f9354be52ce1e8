-- Stops or resumes the start of rebuilds. Events are still marked. Safe to run twice.
-- ARGV: 1 to pause, 0 to resume.

allow_when_full()
if ARGV[2] == '1' then
  set_meta('paused', '1')
else
  call('HDEL', META, 'paused')
  call('PUBLISH', WAKE, '0')
end
return 1
