package store

import (
	"context"
	"errors"
	"fmt"
	"sync/atomic"
	"time"

	"github.com/settle/settle/internal/base/flight"
)

// The storage formats. The fleet has one, and so has each aggregate.
const (
	Format        = "2"
	EarlierFormat = "1"
	Migrating     = "migrating" // from the earlier one
)

var (
	// ErrFormat means that Redis holds data of another release.
	ErrFormat = errors.New("unknown storage format")
	// ErrUnmigrated is the ErrFormat that a worker mends.
	ErrUnmigrated = fmt.Errorf("%w", ErrFormat)
)

// JudgeFormat returns nil for this release's format, and for none.
func (s *Store) JudgeFormat(stored string) error {
	switch stored {
	case Format, "":
		return nil
	case EarlierFormat:
		return fmt.Errorf("%w: Redis holds format 1 under %q; stop the old workers and start one of this release, which converts it", ErrUnmigrated, s.namespace)
	case Migrating:
		return fmt.Errorf("%w: the data under %q is being converted; leave a worker of this release running until that is done", ErrUnmigrated, s.namespace)
	}
	return fmt.Errorf("%w: Redis holds format %.20q under %q, and this release knows format %s; upgrade Settle, or use another namespace",
		ErrFormat, stored, s.namespace, Format)
}

// askAgainAfter spaces out the checks of a caller that can do without this release's format.
const askAgainAfter = time.Minute

type formatCheck struct {
	passed  atomic.Bool
	putUpAt atomic.Pointer[time.Time]
	asking  flight.Group[struct{}, string]
}

// RequireFormat refuses the data of any other release. Once it has passed, it asks Redis no more.
//
// A format that cannot be read counts as ours: a producer's ACL may allow it nothing
// but XADD, and on a Cluster the format may be on the one master that is down.
func (s *Store) RequireFormat(ctx context.Context) error {
	check := &s.format
	if check.passed.Load() {
		return nil
	}
	stored, err := check.asking.Do(ctx, struct{}{}, func(ctx context.Context) (string, error) {
		stored, err := s.rdb.Get(ctx, s.Fleet().Format()).Result()
		return stored, UnlessNil(err)
	})
	if ctx.Err() != nil {
		return context.Cause(ctx)
	}
	verdict := s.JudgeFormat(stored)
	if err != nil || errors.Is(verdict, ErrUnmigrated) {
		check.putUpAt.Store(new(time.Now()))
	} else if verdict == nil {
		check.passed.Store(true)
	}
	return verdict
}

// CheckFormat refuses only the data of a later release. It is for what goes on during a
// migration: invalidations, the cache, and reads, whose values are stale until it has ended.
func (s *Store) CheckFormat(ctx context.Context) error {
	if at := s.format.putUpAt.Load(); at != nil && time.Since(*at) < askAgainAfter {
		return nil
	}
	if err := s.RequireFormat(ctx); !errors.Is(err, ErrUnmigrated) {
		return err
	}
	return nil
}
