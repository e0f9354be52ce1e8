package worker

import (
	"context"
	"crypto/rand"
	"time"

	"github.com/settle/settle/client"
	"github.com/settle/settle/client/audit"
	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/store/fleet"
)

// auditGently checks one key in each period in which this worker is the first to wake.
func (a *aggregate) auditGently(ctx context.Context) {
	c := client.New(a.worker.store.Redis(), client.Namespace(a.worker.opts.Namespace))
	for wake.Sleep(ctx, a.auditEvery) {
		// A little short, or a worker that wakes on time would find its own last turn.
		isOurs, err := fleet.TakeTurn(ctx, a.worker.store, a.worker.store.Keys(a.name), "audits:turn", rand.Text(), max(a.auditEvery*9/10, time.Millisecond))
		if !isOurs || err != nil {
			continue
		}
		limited, cancel := context.WithTimeout(ctx, a.def.Timeout.Duration()+time.Minute)
		report, err := audit.Run(limited, c, a.name, audit.Options{Sample: 1})
		cancel()
		if err != nil && ctx.Err() == nil {
			a.log.Warn().Err(err).Msg("audit gave no verdict")
		}
		for _, wrong := range report.Wrong {
			a.log.Error().Str("key", wrong.Key).Msg("audit found a value that had changed with no invalidation; see `settle status`")
		}
	}
}
