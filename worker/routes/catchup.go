package routes

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store/delivery"
	"github.com/settle/settle/internal/store/fleet"
)

// catchUp is a proof.CatchUp.
func (r *route) catchUp(ctx context.Context) (fleet.Pass, error) {
	ctx, cancel := context.WithTimeout(ctx, 30*time.Second)
	defer cancel()
	if err := r.source.catchUp(ctx, r); err != nil {
		return fleet.Pass{}, err
	}
	except, err := r.exceptions(ctx)
	return fleet.Pass{Except: except}, err
}

// exceptions returns the aggregates that may lack what the route has handled, and why.
func (r *route) exceptions(ctx context.Context) (except map[string]string, err error) {
	except = map[string]string{}
	if r.shared != nil {
		if isMixed, err := fleet.IsRouteMixed(ctx, r.store, r.shared.name); err != nil {
			return nil, err
		} else if isMixed {
			except[""] = "its replicas do not yet agree on its targets; try again once the deploy has ended"
		}
	}
	for _, host := range r.aggregates {
		held, err := delivery.Held(ctx, r.store, host)
		if err != nil && !r.store.ConcernsOneAggregate(err) {
			return nil, err
		}
		for aggregate, cause := range held {
			except[aggregate] = fmt.Sprintf("Redis refuses the stream of %s: %s", aggregate, cause)
		}
	}
	return except, nil
}

// catchUpStream waits until the route's group has acknowledged the stream's present end, and none was lost on the way.
func catchUpStream(ctx context.Context, r *route) error {
	const slowestPoll, slowestCount = 20 * time.Millisecond, time.Second
	last, err := r.client.Redis().XRevRangeN(ctx, r.source.topic, "+", "-", 1).Result()
	if err != nil {
		return err
	}
	var end state.ID
	for _, entry := range last {
		end, _ = state.ParseID(entry.ID)
	}
	err = wake.Until(ctx, slowestPoll, func() (bool, error) {
		_, oldest, err := r.oldestWaiting(ctx)
		id, isWaiting := state.ParseID(oldest)
		return !isWaiting || end.Before(id), err
	})
	if err != nil {
		return err
	}
	return wake.Until(ctx, slowestCount, func() (bool, error) { return r.balance(ctx) })
}

// void has all of the targets' keys rebuilt, for messages that were lost.
func (r *route) void(ctx context.Context, aggregates []string, cause string) error {
	invs := make([]event.Invalidation, len(aggregates))
	for i, aggregate := range aggregates {
		invs[i] = event.Invalidation{Aggregate: aggregate, All: true, Reason: cause}
	}
	err := r.deliver(ctx, invs)
	if err == nil && len(invs) > 0 {
		r.log.Warn().Str("cause", cause).Msg("messages may have been lost; invalidating all keys of the route's targets")
	}
	return err
}

// oldestWaiting counts the entries that are unread or unacknowledged, and returns the ID of the oldest.
func (r *route) oldestWaiting(ctx context.Context) (count int64, oldest string, err error) {
	rdb, stream := r.client.Redis(), r.source.topic
	groups, err := rdb.XInfoGroups(ctx, stream).Result()
	if err != nil && !redis.HasErrorPrefix(err, "no such key") {
		return 0, "", err
	}
	group := redis.XInfoGroup{LastDeliveredID: "0-0"} // until subscribing has created it
	if i := slices.IndexFunc(groups, func(g redis.XInfoGroup) bool { return g.Name == r.group() }); i >= 0 {
		group = groups[i]
	}
	unread, err := rdb.XRangeN(ctx, stream, "("+group.LastDeliveredID, "+", 1).Result()
	if len(unread) > 0 {
		// Redis cannot tell the lag once entries were deleted from the middle.
		count, oldest = max(group.Lag, 1), unread[0].ID
	}
	if err != nil || group.Pending == 0 {
		return count, oldest, err
	}
	pending, err := rdb.XPending(ctx, stream, group.Name).Result()
	if err == nil && pending.Count > 0 {
		count, oldest = count+pending.Count, pending.Lower
	}
	return count, oldest, err
}
