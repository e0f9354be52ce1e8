package follow_test

import (
	"cmp"
	"database/sql"
	"fmt"
	"os"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/testenv"
)

// A trial is one seed's schema and queries, with a daemon that follows them.
type trial struct {
	*site
	*generator
	queries map[string]string
}

func newTrial(t *testing.T, db *testenv.Database, databases string, seed uint64, binary string) *trial {
	const queries = 12
	g, named := newGenerator(seed), map[string]string{}
	for i := range queries {
		named[fmt.Sprint("q", i)] = g.query()
	}
	// The planner takes these tiny tables for large ones, and would compile each query.
	const noJIT = "set jit = off; do $$ begin execute format('alter database %I set jit = off', current_database()); end $$;"
	s := newSite(t, db, noJIT+g.schema.String(), databases+strings.ReplaceAll(followed(named), "debounce: 20ms", "debounce: 0s"))
	s.binary = binary
	return &trial{s.install(), g, named}
}

// interleave runs two transactions at once. A statement that would wait for the other ends its own.
func (t *trial) interleave() {
	var open []*sql.Tx
	for range 2 {
		tx, err := t.db.BeginTx(t.Context(), nil)
		require.NoError(t, err)
		_, err = tx.ExecContext(t.Context(), "set local lock_timeout = 1")
		require.NoError(t, err)
		open = append(open, tx)
	}
	for range 4 {
		if _, err := open[t.IntN(2)].ExecContext(t.Context(), t.change()); err != nil {
			require.Regexp(t, "55P03|25P02|40001", err.Error())
		}
	}
	for _, tx := range open {
		_ = tx.Commit() // fails if a statement has
	}
}

// run returns the first values that are stale, if any.
func (t *trial) run(rounds int) (stale []string) {
	t.start()
	for round := 0; round < rounds && stale == nil; round++ {
		t.wait()
		_, stale = t.compare(t.queries, func(string) int { return domain })
		t.interleave()
	}
	return stale
}

// SETTLE_FOLLOW_SEEDS says how many seeds to try.
func TestEveryStoredValueEqualsItsQuery(t *testing.T) {
	seeds, _ := strconv.ParseUint(os.Getenv("SETTLE_FOLLOW_SEEDS"), 10, 32)
	for seed := range cmp.Or(seeds, 3) {
		t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
			t.Parallel()
			inBothModes(t, func(t *testing.T, db *testenv.Database, databases string) {
				require.Empty(t, newTrial(t, db, databases, seed, testenv.Binary(t)).run(15))
			})
		})
	}
}

// The test above must be able to fail. This breaks what is installed, as a fault in the deriving would.
func TestTheDifferentialTestCatchesADroppedRule(t *testing.T) {
	t.Parallel()
	queries := map[string]string{}
	for i := range tables {
		queries[fmt.Sprint("q", i)] = fmt.Sprintf("select y.c from t%d x join t%d y on y.a = x.b where x.a = $1 order by 1", i, (i+1)%tables)
	}
	g := newGenerator(1)
	trial := &trial{newSite(t, testenv.Postgres(t), g.schema.String(), followed(queries)).install(), g, queries}
	lookups, err := database.Column[string](t.Context(), trial.db.DB, "select proname from pg_proc where proname like 'settle_lookup%' order by 1")
	require.NoError(t, err)
	trial.db.MustExec("create or replace function " + lookups[0] + "(jsonb) returns setof text language sql as 'select null::text where false'")
	require.NotEmpty(t, trial.run(300))
}

func TestTheDifferentialTestCatchesAMutantThatNarrowsTooFar(t *testing.T) {
	for name, mutation := range map[string]testenv.Mutation{
		"IS NULL past an outer join": {File: "internal/capture/follow/formula.go", Old: "t.isAlike || t.mayBeMadeUp() && !op.isStrict", New: "t.isAlike"},
		"a filter on the kept side":  {File: "internal/capture/follow/condition.go", Old: `word == "and" || !slices.Contains(narrowed, t.fromItem)`, New: `word == "and"`},
	} {
		t.Run(name, func(t *testing.T) {
			binary := mutation.Build(t)
			for seed := range uint64(100) {
				var stale []string
				t.Run(fmt.Sprint("seed ", seed), func(t *testing.T) {
					stale = newTrial(t, testenv.Postgres(t), "", seed, binary).run(15)
				})
				if stale != nil {
					t.Log(stale[0])
					return
				}
			}
			t.Error("nothing was stale")
		})
	}
}

// Random writes seldom meet this race, so it is staged.
func TestTheComparisonCatchesALookupInsideItsTrigger(t *testing.T) {
	t.Parallel()
	queries := map[string]string{"a": "select count(*) from comments c join issues i on i.id = c.issue where project = $1"}
	s := newSite(t, testenv.Postgres(t), tracker, followed(queries)).install()
	s.db.MustExec(`create function at_once() returns trigger language plpgsql as $$ begin
			execute format('insert into settle_outbox (aggregate, event_key) select $1, k from %I($2) k where k is not null', new.lookup)
				using new.aggregate, jsonb_build_array(new.args::jsonb);
			return null;
		end $$;
		create trigger at_once before insert on settle_lookups for each row execute function at_once()`)
	s.start()
	comment, err := s.db.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	_, err = comment.ExecContext(t.Context(), "insert into comments values (5)")
	require.NoError(t, err)
	s.db.MustExec("update issues set project = 2 where id = 5")
	s.settled("a", "2")
	s.wait()
	require.NoError(t, comment.Commit())
	s.wait()
	_, stale := s.compare(queries, func(string) int { return 3 })
	require.Len(t, stale, 1)
}
