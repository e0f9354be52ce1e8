package store

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/settle/settle/internal/base/flight"
)

// Format is the version of the layout that this package reads and writes.
const Format = "1"

// ErrFormat means that Redis holds data of a later release.
var ErrFormat = errors.New("unknown storage format")

// askAgainAfter spaces out the checks of a caller that cannot read the format.
const askAgainAfter = time.Minute

type formatCheck struct {
	passed     atomic.Bool
	unreadable atomic.Pointer[time.Time]
	asking     flight.Group[struct{}, string]
}

// CheckFormat refuses the data of a later release. Once it has passed, it asks Redis no more.
//
// A format that cannot be read counts as ours: a producer's ACL may allow it nothing
// but XADD, and on a Cluster the format may be on the one master that is down.
func (s *Store) CheckFormat(ctx context.Context) error {
	check := &s.format
	if check.passed.Load() {
		return nil
	}
	if at := check.unreadable.Load(); at != nil && time.Since(*at) < askAgainAfter {
		return nil
	}
	stored, err := check.asking.Do(ctx, struct{}{}, func(ctx context.Context) (string, error) {
		stored, err := s.rdb.Get(ctx, s.fleet().format()).Result()
		return stored, unlessNil(err)
	})
	switch {
	case ctx.Err() != nil:
		return context.Cause(ctx)
	case err != nil:
		check.unreadable.Store(new(time.Now()))
	case stored != "" && stored != Format:
		return s.formatError(stored)
	default:
		check.passed.Store(true)
	}
	return nil
}

func (s *Store) formatError(stored string) error {
	return fmt.Errorf("%w: Redis holds format %.20q under %q, and this release knows format %s; upgrade Settle, or use another namespace",
		ErrFormat, stored, s.namespace, Format)
}
