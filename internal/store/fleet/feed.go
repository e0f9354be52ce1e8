package fleet

import (
	"cmp"
	"context"
	"crypto/rand"
	"slices"
	"time"

	"github.com/settle/settle/internal/store"
)

const (
	// ReportEvery is how often a feed reports.
	ReportEvery = 2 * time.Second
	downAfter   = 3 * ReportEvery
)

// A Feed is a route or an outbox: something that turns changes into invalidations.
type Feed struct {
	Heard
	Kind       string        `json:"kind"` // "route" or "outbox"
	Name       string        `json:"name"`
	Lag        int64         `json:"lag"` // messages or rows waiting
	OldestWait time.Duration `json:"oldest_wait"`
	Unmeasured bool          `json:"unmeasured,omitempty"` // those two are not known
	Error      string        `json:"error"`
	Gaps       []string      `json:"gaps,omitempty"`     // ways in which changes can pass an outbox by
	Replicas   int           `json:"-"`                  // that are alive
	Warnings   []string      `json:"warnings,omitempty"` // it misses nothing, but an operator should act
	Slot       *Slot         `json:"slot,omitempty"`     // of an outbox that reads PostgreSQL's log
}

// A Slot is a replication slot.
type Slot struct {
	Name string `json:"name"`
	Lag  int64  `json:"lag_bytes"`  // of the log that are unread
	Held int64  `json:"held_bytes"` // that the database keeps for it
}

func (f Feed) member() string { return f.Kind + " " + f.Name }

// IsDown reports whether the feed has missed several reports.
func (f Feed) IsDown() bool { return f.SilentFor >= downAfter }

// IsOf reports whether the feed is that of a dependency.
func (f Feed) IsOf(dependency Dependency) bool { return f.member() == dependency.String() }

// A Reporter reports for one replica of a feed.
type Reporter struct {
	store *store.Store
	id    string
}

// NewReporter returns a Reporter.
func NewReporter(s *store.Store) Reporter { return Reporter{store: s, id: rand.Text()} }

// Report records the feed's state for status to show. Call it every ReportEvery.
func (r Reporter) Report(ctx context.Context, f Feed) error {
	_, err := feeds.beat(ctx, r.store, r.id, store.JSON(f))
	return err
}

// Feeds lists the feeds that were reported lately. Each has its last report, and the
// faults of all its live replicas, which a healthy one would otherwise hide.
func Feeds(ctx context.Context, s *store.Store) (merged []Feed, err error) {
	replicas, err := members[Feed](ctx, s, feeds, feeds.remembered)
	for _, replica := range slices.Backward(replicas) {
		i := slices.IndexFunc(merged, func(f Feed) bool { return f.member() == replica.member() })
		if i < 0 {
			replica.Replicas = 1
			merged = append(merged, replica)
		} else if !replica.IsDown() {
			merged[i].addFaultsOf(replica)
		}
	}
	return merged, err
}

func (f *Feed) addFaultsOf(replica Feed) {
	f.Error = cmp.Or(f.Error, replica.Error)
	f.Gaps = slices.Compact(slices.Sorted(slices.Values(slices.Concat(f.Gaps, replica.Gaps))))
	f.Warnings = slices.Compact(slices.Sorted(slices.Values(slices.Concat(f.Warnings, replica.Warnings))))
	f.Replicas++
}
