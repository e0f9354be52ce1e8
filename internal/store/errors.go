package store

import (
	"errors"
	"slices"

	"github.com/redis/go-redis/v9"
)

// IsOutage reports whether err is about reaching Redis at all, rather than about one call.
func IsOutage(err error) bool {
	if _, replied := errors.AsType[redis.Error](err); !replied {
		return err != nil
	}
	return hasPrefix(err, "LOADING", "READONLY", "MASTERDOWN", "CLUSTERDOWN", "TRYAGAIN", "MOVED", "ASK", "NOAUTH", "WRONGPASS", "BUSY ", "max number of clients")
}

// IsStreamGone reports whether a read failed because a stream or its group was
// deleted, replaced or moved. Preparing again mends that.
func IsStreamGone(err error) bool {
	return hasPrefix(err, "NOGROUP", "UNBLOCKED", "WRONGTYPE", "MOVED")
}

func hasPrefix(err error, prefixes ...string) bool {
	return slices.ContainsFunc(prefixes, func(prefix string) bool { return redis.HasErrorPrefix(err, prefix) })
}
