package routes

import (
	"context"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/store"
)

// measureStream counts the entries that are unread or unacknowledged, and finds the oldest's age.
func measureStream(ctx context.Context, r *route, feed *store.Feed) error {
	rdb, stream := r.client.Redis(), r.source.topic
	groups, err := rdb.XInfoGroups(ctx, stream).Result()
	i := slices.IndexFunc(groups, func(g redis.XInfoGroup) bool { return g.Name == r.group() })
	if i < 0 {
		if redis.HasErrorPrefix(err, "no such key") {
			return nil // subscribing creates the stream and the group
		}
		return err
	}
	group := groups[i]

	var oldest string
	unread, err := rdb.XRangeN(ctx, stream, "("+group.LastDeliveredID, "+", 1).Result()
	if err != nil {
		return err
	}
	if len(unread) > 0 {
		// Redis cannot tell the lag once entries were deleted from the middle.
		feed.Lag, oldest = max(group.Lag, 1), unread[0].ID
	}
	if group.Pending > 0 {
		pending, err := rdb.XPending(ctx, stream, group.Name).Result()
		if err != nil {
			return err
		}
		if pending.Count > 0 {
			feed.Lag, oldest = feed.Lag+pending.Count, pending.Lower
		}
	}
	if oldest == "" {
		return nil
	}

	now, err := rdb.Time(ctx).Result()
	if err != nil {
		return err
	}
	milliseconds, _, _ := strings.Cut(oldest, "-")
	added, err := strconv.ParseInt(milliseconds, 10, 64)
	feed.OldestWait = max(0, now.Sub(time.UnixMilli(added)))
	return err
}
