package ops

import (
	"cmp"
	"context"
	"fmt"
	"slices"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/proof"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/store/migrate"
	"github.com/settle/settle/internal/store/queue"
)

// SetPaused stops or resumes the start of an aggregate's rebuilds, fleet-wide.
// Those that are running finish, and events are still noted.
func (f Fleet) SetPaused(ctx context.Context, aggregate string, paused bool) (changed bool, err error) {
	s, err := f.survey(ctx, aggregate)
	if err != nil {
		return false, err
	}
	return s.stats.Paused != paused, queue.Of(f.store, aggregate).Pause(ctx, paused)
}

// Purged is what a purge did.
type Purged struct {
	Aggregate string `json:"aggregate"`
	Keys      int    `json:"purged"`
	Retired   bool   `json:"retired"` // the aggregate itself is gone
}

// Purge deletes a key's value and pending work. A rebuild of it that is running
// can no longer commit.
func (f Fleet) Purge(ctx context.Context, aggregate, key string) (purged Purged, err error) {
	purged.Aggregate = aggregate
	if err := event.CheckKey(key); err != nil {
		return purged, err
	}
	if _, err := f.survey(ctx, aggregate); err != nil {
		return purged, err
	}
	purged.Keys, err = queue.Of(f.store, aggregate).Purge(ctx, key)
	return purged, err
}

// PurgeAll purges every key, a page at a time, and tells progress how many so
// far. If no live worker handles the aggregate, it then deletes its streams too,
// and takes it out of the fleet's status.
func (f Fleet) PurgeAll(ctx context.Context, aggregate string, progress func(keys int)) (purged Purged, err error) {
	purged.Aggregate = aggregate
	before, err := f.survey(ctx, aggregate)
	if err != nil {
		return purged, err
	}
	err = queue.Of(f.store, aggregate).PurgeAll(ctx, func(keys int) {
		purged.Keys = keys
		progress(keys)
	})
	if err != nil || len(before.workers) > 0 {
		return purged, err
	}
	// A purge can be long enough for a worker to start.
	workers, err := fleet.Workers(ctx, f.store)
	if err != nil || len(handling(workers, aggregate)) > 0 {
		return purged, err
	}
	err = queue.Of(f.store, aggregate).Retire(ctx, migrate.Tombstones(f.store, aggregate)...)
	purged.Retired = err == nil
	return purged, err
}

// Retire forgets a route or an outbox that is gone for good, so that nothing waits for it any more. It invalidates all that it fed.
func (f Fleet) Retire(ctx context.Context, kind, name string) error {
	feeds, err := fleet.Feeds(ctx, f.store)
	if err != nil {
		return err
	}
	retired := fleet.Dependency{Kind: kind, Name: name}
	isRunning := slices.ContainsFunc(feeds, func(feed fleet.Feed) bool { return feed.IsOf(retired) && !feed.IsDown() })
	paths, err := fleet.ReadPaths(ctx, f.store, fleet.FeedPasses)
	wirings := slices.DeleteFunc(paths.All, func(path fleet.Path) bool { return path.String() != retired.String() })
	if err == nil && len(wirings) == 0 {
		return fmt.Errorf("there is no %s; `settle status` lists the names", retired)
	}
	// One that has moved to another database lives on under its name.
	if isRunning && err == nil {
		wirings = slices.DeleteFunc(wirings, func(path fleet.Path) bool { return !path.IsSilent })
		if len(wirings) == 0 {
			return fmt.Errorf("%s is still running; take it out of settle.yaml first, and wait until `settle status` shows it down", retired)
		}
	}
	for _, path := range wirings {
		err = cmp.Or(err, proof.Retire(ctx, f.store, path.Dependency))
	}
	return err
}
