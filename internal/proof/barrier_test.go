package proof_test

import (
	"context"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/proof"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/testenv"
)

func TestABarrierWaitsForJustTheFeedsThatReachItsAggregate(t *testing.T) {
	testenv.InBubble(t, func(t *testing.T, rdb *redis.Client) {
		s, hub := store.New(rdb, ""), wake.NewHub(rdb)
		const lag = time.Second
		feed := &proof.Answerer{
			Store: s, Dependency: fleet.Dependency{Kind: fleet.RouteDependency, Name: "orders", Targets: []string{"sales", "refused"}},
			CatchUp: func(ctx context.Context) (fleet.Pass, error) {
				wake.Sleep(ctx, lag)
				return fleet.Pass{Except: map[string]string{"refused": "its stream is broken"}}, ctx.Err()
			},
		}
		ctx, stop := context.WithCancel(t.Context())
		var running sync.WaitGroup
		running.Go(func() { feed.Run(ctx, hub) })
		defer running.Wait()
		defer stop()
		time.Sleep(time.Minute) // any fleet has joined by then

		barrier := proof.New(s, hub)
		reach := func(aggregate string) (time.Duration, error) {
			began := time.Now()
			_, err := barrier.Reach(t.Context(), aggregate)
			return time.Since(began), err
		}
		took, err := reach("sales")
		require.NoError(t, err)
		require.GreaterOrEqual(t, took, lag)
		_, err = reach("refused")
		require.ErrorContains(t, err, "its stream is broken")

		stop()
		running.Wait()
		_, err = reach("other")
		require.NoError(t, err)
		_, err = reach("sales")
		require.ErrorIs(t, err, proof.ErrUnsettled)
		require.ErrorContains(t, err, "route orders is down")
	})
}
