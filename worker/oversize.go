package worker

import (
	"context"
	"fmt"

	"github.com/settle/settle/internal/store/queue"
)

const (
	// largeValue is half the least proto-max-bulk-len that Redis can be given.
	largeValue = 512 << 10
	// refusalsToFail rules out an outage that ends, or returns, between a send and its probe.
	refusalsToFail = 3
)

// isLarge reports whether Redis might refuse the result for its size. Such a one is sent alone.
func (r *rebuild) isLarge() bool { return r.Result != nil && r.Result.Size() > largeValue }

// failIfOversized is told that sending a large result has failed. If Redis refuses it for
// its size, the rebuild must fail, or the results behind it would wait for ever. But Redis
// refuses by closing the connection, which looks like an outage; and through an outage a
// result must be kept. So it counts as refused only if Redis takes a small write meanwhile.
func (d *dispatcher) failIfOversized(ctx context.Context, r *rebuild, err error) {
	if _, outage := d.queue.Renew(ctx, d.claim.Lease, []*queue.Rebuild{r.Rebuild}); outage != nil {
		r.refusals = 0
		return
	}
	r.refusals++
	if r.refusals == refusalsToFail {
		r.fail(fmt.Errorf("storing a value of about %d bytes: %w", r.Result.Size(), err))
		r.Result = nil
	}
}
