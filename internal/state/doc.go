// Package state is the engine's rules: what is known of one key, and how events, rebuilds,
// readers and the passing of time change that. It does no I/O and reads no clock.
//
// Start with transitions.go, and then proof.go. The package store/queue keeps the records in Redis.
//
// Whatever order the transitions come in:
//
//   - No change is lost. A key is stale from an event until a rebuild that began after it has succeeded.
//   - A stale key is running, parked, or waits in a lane.
//   - Events that come during a rebuild cause one more, however many they are.
//   - A key is due within MaxWait of its oldest event, unless it cools down or backs off.
//   - To hear the same events again changes nothing but their count.
package state
