package wake

import (
	"context"
	"time"
)

// Until calls check until that is done or fails, or ctx ends. It is for what nothing announces.
// The pause begins at a millisecond, and doubles up to longestPause.
func Until(ctx context.Context, longestPause time.Duration, check func() (isDone bool, err error)) error {
	for pause := time.Millisecond; ; pause = min(2*pause, longestPause) {
		if isDone, err := check(); isDone || err != nil {
			return err
		}
		if !Sleep(ctx, pause) {
			return context.Cause(ctx)
		}
	}
}

// Every yields at once, and then after each pause until ctx ends.
func Every(ctx context.Context, pause time.Duration) func(yield func() bool) {
	return func(yield func() bool) {
		for yield() {
			if !Sleep(ctx, pause) {
				return
			}
		}
	}
}
