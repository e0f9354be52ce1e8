package relay_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"strconv"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/testenv"
)

const fleetYAML = `
databases: {main: "${DATABASE_URL}"}
aggregates:
  board:
    debounce: 20ms
    sql: {database: main, result: value, args: ["{key}"], query: "select coalesce(sum(points), 0) from solves where contest = $1"}
outbox:
  - database: main
    triggers: [{table: solves, invalidate: [{aggregate: board, key: "{contest}"}]}]
`

// moveSolves runs a transaction for each pair of keys. No two share a key, so a
// later one cannot make up for a row that a relay lost.
func moveSolves(ctx context.Context, db *testenv.Database, random *rand.Rand, keys <-chan [2]int) error {
	for pair := range keys {
		end := "commit"
		if random.IntN(5) == 0 {
			end = "rollback"
		}
		// The sleep makes transactions commit out of the order of their outbox ids.
		_, err := db.ExecContext(ctx, fmt.Sprintf(`begin;
			update solves set contest = %d, points = points + 1 where contest = %d; select pg_sleep(%f); %s`,
			pair[1], pair[0], random.Float64()/5, end))
		if err != nil {
			return err
		}
	}
	return nil
}

func TestEveryValueEndsRightThroughKilledRelaysAndARedisOutage(t *testing.T) {
	t.Parallel()
	const writers, rounds, pairsPerRound = 4, 10, 15
	const pairs = rounds * pairsPerRound
	seed := rand.Uint64()
	t.Log("seed", seed)
	random := rand.New(rand.NewPCG(seed, 0))

	db := withSolves(t)
	redis := testenv.StartRedis(t, "--appendonly", "yes", "--appendfsync", "always")
	db.MustExec("insert into solves (contest, points) select 2 * n, 100 from generate_series(0, $1::int - 1) as n", pairs)
	install(t, db, onSolves)
	var fleet [2]*testenv.Daemon
	for i := range fleet {
		fleet[i] = testenv.StartDaemon(t, redis.URL(), fleetYAML, "DATABASE_URL="+db.URL, "SETTLE_LEASE=2s")
	}

	// With a value for every key, only an invalidation can change one.
	c := client.New(redis.Client())
	wrong := func() (keys []int) {
		for key := range 2 * pairs {
			stored, err := client.GetJSON[int](t.Context(), c, "board", strconv.Itoa(key))
			if err != nil || stored != db.Int("select coalesce(sum(points), 0) from solves where contest = $1", key) {
				keys = append(keys, key)
			}
		}
		return keys
	}
	require.Empty(t, wrong())

	keys := make(chan [2]int, pairs)
	stopWriting := sync.OnceFunc(func() { close(keys) })
	defer stopWriting()
	var group errgroup.Group
	for i := range uint64(writers) {
		group.Go(func() error { return moveSolves(t.Context(), db, rand.New(rand.NewPCG(seed, i+1)), keys) })
	}

	for round := range rounds {
		switch round {
		case 3:
			redis.Kill()
		case 7:
			testenv.Until(t, "rows wait for Redis", func() bool { return db.Int(countRows) > 0 })
			redis.Start()
		}
		for i := round * pairsPerRound; i < (round+1)*pairsPerRound; i++ {
			keys <- [2]int{2 * i, 2*i + 1}
		}
		time.Sleep(time.Duration(50+random.IntN(400)) * time.Millisecond) // the schedule of the faults
		victim := fleet[random.IntN(len(fleet))]
		victim.Kill()
		victim.Start()
	}
	stopWriting()
	require.NoError(t, group.Wait())

	awaitEmpty(t, db)
	require.Greater(t, db.Int("select count(*) from solves where contest % 2 = 1"), 10, "rows moved")
	testenv.Until(t, "every value equals a direct query", func() bool { return len(wrong()) == 0 })
}
