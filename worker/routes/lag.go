package routes

import (
	"context"
	"strconv"
	"strings"
	"time"

	"github.com/settle/settle/internal/store/fleet"
)

// measureStream counts the entries that are unread or unacknowledged, and finds the oldest's age.
func measureStream(ctx context.Context, r *route, feed *fleet.Feed) error {
	count, oldest, err := r.oldestWaiting(ctx)
	feed.Lag = count
	if err != nil || oldest == "" {
		return err
	}
	now, err := r.client.Redis().Time(ctx).Result()
	if err != nil {
		return err
	}
	milliseconds, _, _ := strings.Cut(oldest, "-")
	added, err := strconv.ParseInt(milliseconds, 10, 64)
	feed.OldestWait = max(0, now.Sub(time.UnixMilli(added)))
	return err
}
