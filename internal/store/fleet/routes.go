package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"time"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/script"
)

var routeWiringsScript = script.New(files, "route_wirings")

func wiringsKey(s *store.Store, route string) string { return s.Fleet().Named("wirings:" + route) }

// RewireRoute notes that a route runs under a wiring; call it every ReportEvery. name stays the same when the route is
// edited. If no replica has run it under another wiring for patience, it has deliver invalidate the targets of both.
func RewireRoute(ctx context.Context, s *store.Store, name string, ours store.Wiring, patience time.Duration, deliver func(context.Context, []event.Invalidation) error) (rewired bool, err error) {
	const kept = 30 * 24 * time.Hour // in case the route is gone for good
	reply, err := routeWiringsScript.Run(ctx, s.Redis(), []string{wiringsKey(s, name)}, store.JSON(ours), patience.Milliseconds(), kept.Milliseconds())
	if err != nil || len(reply) == 0 {
		return false, err
	}
	retired := reply.Text() // any other is for the next call
	var other store.Wiring
	if err := json.Unmarshal([]byte(retired), &other); err != nil {
		return false, fmt.Errorf("the wirings of %s: %w", name, err)
	}
	if err := deliver(ctx, ours.Missed(other)); err != nil {
		return false, err
	}
	return true, s.Redis().ZRem(ctx, wiringsKey(s, name), retired).Err()
}

// IsRouteMixed reports whether RewireRoute has yet to make good another wiring.
func IsRouteMixed(ctx context.Context, s *store.Store, name string) (bool, error) {
	count, err := s.Redis().ZCard(ctx, wiringsKey(s, name)).Result()
	return count > 1, err
}
