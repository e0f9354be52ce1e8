package store

import (
	"context"
	"time"
)

var renewScript = step("renew")

// Renew extends leases, and reports for each whether it was still the worker's.
func (q *Queue) Renew(ctx context.Context, lease time.Duration, rebuilds []*Rebuild) ([]bool, error) {
	args := append(q.args(1+2*len(rebuilds)), int64(ToMillis(lease)))
	for _, r := range rebuilds {
		args = append(args, r.Key, r.token)
	}
	return q.run(ctx, renewScript, args).BoolSlice()
}
