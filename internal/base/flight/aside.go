package flight

import "sync"

// Aside runs fn on a stack of its own, and waits for it. One deep call would
// otherwise double, for good, the stack of each of thousands of watchers.
func Aside(fn func()) {
	var running sync.WaitGroup
	running.Go(fn)
	running.Wait()
}
