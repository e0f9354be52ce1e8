package store

import (
	"errors"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"
)

// IsOutage reports whether err is about reaching Redis at all, rather than about one call.
func IsOutage(err error) bool {
	if _, replied := errors.AsType[redis.Error](err); !replied {
		return err != nil
	}
	return hasPrefix(err, "LOADING", "READONLY", "MASTERDOWN", "CLUSTERDOWN", "TRYAGAIN", "MOVED", "ASK", "NOAUTH", "WRONGPASS", "BUSY ", "max number of clients")
}

// IsUnreachable reports whether err is an outage, and not a value that cannot be read.
func IsUnreachable(err error) bool { return IsOutage(err) && !errors.Is(err, ErrForeign) }

// IsStreamGone reports whether a read failed because a stream or its group was
// deleted, replaced or moved. Preparing again mends that.
func IsStreamGone(err error) bool {
	return hasPrefix(err, "NOGROUP", "UNBLOCKED", "WRONGTYPE", "MOVED", "no such key")
}

// IsCrossSlot reports whether a server that seems to be one is sharded, and has refused keys of several aggregates.
func IsCrossSlot(err error) bool { return err != nil && strings.Contains(err.Error(), "CROSSSLOT") }

func hasPrefix(err error, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return redis.HasErrorPrefix(err, prefix) })
}

// ConcernsOneAggregate reports whether other aggregates may be well in spite of err:
// it is about one key, or on a Cluster about what may be one master.
func (s *Store) ConcernsOneAggregate(err error) bool {
	return hasPrefix(err, "WRONGTYPE", "NOPERM", "The stream has exhausted") || s.Sharded() && IsOutage(err)
}

// ErrForeign means that something in Settle's keys cannot be read.
var ErrForeign = errors.New("which Settle did not write; purge the key")

// UnlessNil returns nil for Redis's answer that there is nothing.
func UnlessNil(err error) error {
	if errors.Is(err, redis.Nil) {
		return nil
	}
	return err
}
