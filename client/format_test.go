package client_test

import (
	"strings"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/client/cache"
	"github.com/settle/settle/internal/testenv"
)

const formatKey = "settle:{@fleet}:format"

func TestAClientRefusesANewerFormatAndWritesNothing(t *testing.T) {
	t.Parallel()
	ctx, rdb := t.Context(), testenv.StartRedis(t).Client()
	require.NoError(t, rdb.Set(ctx, formatKey, "3", 0).Err())
	c := client.New(rdb)

	_, getErr := c.Get(ctx, "board", "k")
	_, invalidateErr := c.Invalidate(ctx, "board", "k")
	refusals := []error{getErr, invalidateErr, cache.New[string](c, "names", time.Minute).Put(ctx, "k", "v")}
	for _, err := range c.WatchKeys(ctx, []client.Ref{{Aggregate: "board", Key: "k"}}) {
		refusals = append(refusals, err)
	}
	require.Len(t, refusals, 4)
	for _, err := range refusals {
		require.ErrorIs(t, err, client.ErrFormat)
		require.ErrorContains(t, err, `format "3"`)
	}
	require.Equal(t, []string{formatKey}, rdb.Keys(ctx, "*").Val())
}

func TestTheFormatIsAskedForOnce(t *testing.T) {
	t.Parallel()
	ctx, rdb := t.Context(), testenv.StartRedis(t).Client()
	c := client.New(rdb)
	for range 5 {
		_, err := c.Invalidate(ctx, "board", "k")
		require.NoError(t, err)
	}
	require.Contains(t, rdb.Info(ctx, "commandstats").Val(), "cmdstat_get:calls=1,")
}

func TestAProducerThatMayOnlyAddEventsStillCan(t *testing.T) {
	t.Parallel()
	server := testenv.StartRedis(t)
	require.NoError(t, server.Client().ACLSetUser(t.Context(), "app", strings.Fields("on >secret ~settle:* +xadd")...).Err())
	rdb := redis.NewClient(&redis.Options{Addr: server.Addr, Username: "app", Password: "secret"})
	defer rdb.Close()
	_, err := client.New(rdb).Invalidate(t.Context(), "board", "k")
	require.NoError(t, err)
}
