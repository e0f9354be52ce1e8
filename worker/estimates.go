package worker

import (
	"math"
	"time"

	"github.com/settle/settle/internal/base/budget"
)

// estimates are what an aggregate's last rebuilds took, and so what its next are expected
// to. Each figure rises at once and falls slowly, since to claim too much is the worse error.
type estimates struct {
	takes time.Duration
	size  int
	stuck int // of those that are running
}

// newEstimates expects slow queries and small values: the one has a way back at once, and
// the other is caught by the budget.
func newEstimates() estimates { return estimates{takes: claimAhead} }

// saw takes a rebuild that has ended.
func (h *estimates) saw(r *rebuild) {
	const fallsBy = 4 // a quarter of the way
	if r.report.Outcome != Released {
		h.takes = max(min(r.report.Duration, claimAhead), h.takes-h.takes/fallsBy)
	}
	if r.Result != nil {
		h.size = max(r.Result.Size(), h.size-h.size/fallsBy)
	}
}

// sawStuck takes a call that has run for stuckAfter.
func (h *estimates) sawStuck(c *call) {
	c.isStuck = true
	h.stuck++
	h.takes = claimAhead
}

func (h *estimates) usage(memory *budget.Share, keysPerSlot int) usage {
	u := usage{stuck: h.stuck, limit: math.MaxInt, connection: connectionPerSlot(h.takes)}
	if keysPerSlot > 1 { // a batch would grow while it waited for a connection
		u.connection = wholeConnection
	}
	if size := h.size * keysPerSlot; size > budget.Free {
		u.limit = max(memory.Size/size, 1)
	}
	return u
}
