package client

import (
	"time"

	"github.com/settle/settle/internal/state"
)

// A Doubt says why Settle cannot show that a value has every change older than its max_lag.
type Doubt struct {
	// Cause is one of "behind", "gap", "blind", "upstream", "backlog", "lost", "no_worker", "unreadable" and "unreachable".
	Cause string
	// Reason is the cause in words that anyone may see.
	Reason string
	// Detail is for an operator: what is wrong, and what to do. It may name tables, hosts and other keys.
	Detail string
	// Since is the time from which on changes may be missing. It is zero if nobody knows.
	Since time.Time
}

func (d *Doubt) String() string {
	if d.Detail == "" {
		return d.Reason
	}
	return d.Reason + ": " + d.Detail
}

func doubtOf(d *state.Doubt) *Doubt {
	if d == nil {
		return nil
	}
	return &Doubt{Cause: string(d.Cause), Reason: d.Cause.Words(), Detail: d.Detail, Since: d.Since().UTC()}
}
