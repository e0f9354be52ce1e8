-- Records an event that a route or the outbox could make nothing of.
-- ARGV: source, cause, event.

reject(ARGV[2], ARGV[3], ARGV[4])
return 1
