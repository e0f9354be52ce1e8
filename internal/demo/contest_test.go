package demo

import (
	"fmt"
	"reflect"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/testenv"
)

// newContest returns a contest with no workers, in which a, b and c have solved
// one challenge in that order, and c a second one.
func newContest(t *testing.T) *Contest {
	t.Helper()
	db, err := openDatabase(t.Context(), t.TempDir())
	require.NoError(t, err)
	t.Cleanup(func() { _ = db.Close() })
	c := &Contest{db: db, client: client.New(testenv.Embedded(t)), tally: newTally()}
	exec(t, c, `
		insert into teams (id, name) values (1, 'red'), (2, 'blue');
		insert into players (name, team_id) values ('a', 1), ('b', 1), ('c', 2), ('d', null);
		insert into challenges (points, name) values (620, 'one'), (300, 'two');
		insert into solves (player_id, challenge_id, at) values (1, 1, 10), (2, 1, 20), (3, 1, 30), (3, 2, 40)`)
	return c
}

func exec(t *testing.T, c *Contest, statements string) {
	t.Helper()
	_, err := c.db.ExecContext(t.Context(), statements)
	require.NoError(t, err)
}

func queryAll(t *testing.T, c *Contest) map[string][]row {
	t.Helper()
	values := map[string][]row{}
	for _, a := range aggregates {
		rows, err := c.query(t.Context(), a.query)
		require.NoError(t, err)
		values[a.name] = rows
	}
	return values
}

// show returns each of an aggregate's rows as the given columns.
func show(t *testing.T, c *Contest, aggregate string, columns ...string) (lines []string) {
	t.Helper()
	for _, r := range queryAll(t, c)[aggregate] {
		var cells []string
		for _, column := range columns {
			cells = append(cells, fmt.Sprint(r[column]))
		}
		lines = append(lines, strings.Join(cells, " "))
	}
	return lines
}

func TestOneSolveLowersTheScoreOfEveryEarlierSolver(t *testing.T) {
	c := newContest(t)
	require.Equal(t, []string{"c 900", "a 600", "b 600", "d 0"}, show(t, c, userLeaderboard, "name", "score"))

	exec(t, c, `insert into solves (player_id, challenge_id, at) values (4, 1, 50)`)
	require.Equal(t, []string{"c 890", "a 590", "b 590", "d 590"}, show(t, c, userLeaderboard, "name", "score"))
	require.Equal(t, []string{"c 30 590", "c 40 890", "a 10 590", "b 20 590", "d 50 590"}, show(t, c, userTimeline, "name", "at", "score"))
}

func TestABanPassesTheFirstSolverMarkOn(t *testing.T) {
	c := newContest(t)
	require.Equal(t, []string{"c 1", "a 1", "b 0", "d 0"}, show(t, c, userLeaderboard, "name", "firsts"))

	exec(t, c, `update players set banned = true where name = 'a'`)
	require.Equal(t, []string{"c 1", "b 1", "d 0"}, show(t, c, userLeaderboard, "name", "firsts"))
}

func TestATeamEarnsAChallengeOnce(t *testing.T) {
	c := newContest(t)
	require.Equal(t, []string{"blue 1 900 1", "red 2 600 1"}, show(t, c, teamLeaderboard, "name", "members", "score", "firsts"))
	require.Equal(t, []string{"blue 30 600 0", "blue 40 900 1", "red 10 600 1"}, show(t, c, teamTimeline, "name", "at", "score", "first"))
}

func TestEveryActionInvalidatesAllThatItChanges(t *testing.T) {
	c := newContest(t)
	for range 3 {
		for _, m := range append(slices.Clone(interludes), move{solveLeaked, 1, nil}, move{solve, 1, nil}) {
			before := queryAll(t, c)
			require.NoError(t, c.perform(t.Context(), m))
			for name, after := range queryAll(t, c) {
				if !reflect.DeepEqual(before[name], after) {
					require.Contains(t, m.action.affects, name, m.action.reason)
				}
			}
		}
	}
}

func TestAnEndedContestTakesNoMoreActions(t *testing.T) {
	c := newContest(t)
	before := queryAll(t, c)
	c.end()
	require.ErrorIs(t, c.Burst(t.Context()), errOver)
	require.Equal(t, before, queryAll(t, c))
}
