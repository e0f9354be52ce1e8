package flight

import (
	"errors"
	"fmt"
)

// Isolate runs a user's function and waits for it. A panic in it, or
// runtime.Goexit, is an error and ends no goroutine of the caller's.
func Isolate(fn func()) (err error) {
	Aside(func() {
		err = errors.New("it ended its goroutine")
		defer func() {
			if cause := recover(); cause != nil {
				err = fmt.Errorf("it panicked: %v", cause)
			}
		}()
		fn()
		err = nil
	})
	return err
}

// IsolateEach calls fn with each number below n, and failed with each for which [Isolate] would fail.
func IsolateEach(n int, fn func(i int), failed func(i int, err error)) {
	for called := 0; called < n; {
		err := Isolate(func() {
			for called < n {
				called++
				fn(called - 1)
			}
		})
		if err != nil {
			failed(called-1, err)
		}
	}
}
