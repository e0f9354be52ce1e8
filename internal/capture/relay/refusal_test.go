package relay_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/testenv"
)

func TestAnAggregateWhoseStreamIsRefusedHoldsUpNoOther(t *testing.T) {
	t.Parallel()
	testenv.OnEachDatabase(t, func(t *testing.T, db *testenv.Database) {
		const broken = "settle:{Board}:events" // MySQL compares text without its case
		rdb := testenv.StartRedis(t).Client()
		require.NoError(t, rdb.Set(t.Context(), broken, "not a stream", 0).Err())
		install(t, db)
		db.MustExec("insert into settle_outbox (aggregate, event_key) values ('board', '1'), ('Board', '2'), ('board', '3')")
		startRelay(t, db, rdb)
		testenv.Until(t, "only its row is left", func() bool { return db.Int(countRows) == 1 })
		db.MustExec(insertKey("4"))
		testenv.Until(t, "later rows flow too", func() bool { return db.Int(countRows) == 1 })
		awaitFeed(t, rdb, func(f fleet.Feed) bool {
			return strings.Contains(f.Error, "Board") && strings.Contains(f.Error, "WRONGTYPE")
		})
		require.Equal(t, []event.Invalidation{key("1"), key("3"), key("4")}, collect(t, rdb, "board"), "each once")

		require.NoError(t, rdb.Del(t.Context(), broken).Err())
		awaitEmpty(t, db)
		require.Equal(t, []event.Invalidation{{Aggregate: "Board", Key: "2"}}, collect(t, rdb, "Board"))
	})
}
