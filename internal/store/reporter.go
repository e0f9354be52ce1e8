package store

import (
	"cmp"
	"context"
	"crypto/rand"
	"maps"
	"slices"
	"time"
)

// A Reporter reports for one replica of a feed. All replicas share the feed's report, and the
// last to write wins. So each also lists its own faults, which a healthy one would hide.
type Reporter struct {
	store    *Store
	id       string
	hadFault bool
}

// NewReporter returns a Reporter, which is not safe for concurrent use.
func (s *Store) NewReporter() *Reporter { return &Reporter{store: s, id: rand.Text()} }

// Report records the feed's state. Call it every ReportEvery.
func (r *Reporter) Report(ctx context.Context, f Feed) error {
	hasFault := f.Error != "" || len(f.Gaps)+len(f.Warnings) > 0
	if hasFault || r.hadFault {
		if err := r.store.reportToRoll(ctx, "faults", downAfter, r.id, encode(f)); err != nil {
			return err
		}
	}
	r.hadFault = hasFault
	return r.store.ReportFeed(ctx, f)
}

// FeedsWithFaults is Feeds, with the errors and the gaps of all their live replicas.
func (s *Store) FeedsWithFaults(ctx context.Context) ([]Feed, error) {
	replicas, err := readRoll(ctx, s, "faults", downAfter, func(*Feed, time.Time, time.Duration) {})
	if err != nil {
		return nil, err
	}
	feeds, err := s.Feeds(ctx)
	for _, replica := range replicas {
		if i := slices.IndexFunc(feeds, func(f Feed) bool { return f.member() == replica.member() }); i >= 0 {
			feeds[i].addFaultsOf(replica)
		}
	}
	return feeds, err
}

func (f *Feed) addFaultsOf(replica Feed) {
	f.Error = cmp.Or(f.Error, replica.Error)
	f.Gaps = slices.Compact(slices.Sorted(slices.Values(slices.Concat(f.Gaps, replica.Gaps))))
	f.Warnings = slices.Compact(slices.Sorted(slices.Values(slices.Concat(f.Warnings, replica.Warnings))))
	if f.GapOf == nil {
		f.GapOf = map[string]string{}
	}
	maps.Copy(f.GapOf, replica.GapOf)
}
