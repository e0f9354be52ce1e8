package follow_test

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"os"
	"slices"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/testenv"
)

const teamKeys = 12 // of which two have no team at first

func teamWrite(r *rand.Rand) string {
	writes := []string{
		"update team set name = name || 'x' where id = T", "update team set private = not private where id = T",
		"insert into team values (T, 'new', true) on conflict do nothing", "delete from team where id = T and id > 9",
		"update member set name = name || 'x' where id = M", "update member set team_id = (select id from team where id = T) where id = M",
		"insert into member (team_id, name) select id, 'n' from team where id = T", "delete from member where id = M and id % 5 = 0",
		"insert into badge (member_id, name) select id, 'a' from member where id = M", "update badge set name = name || 'x' where member_id = M",
		"delete from badge where member_id = M",
	}
	return strings.NewReplacer("T", strconv.Itoa(1+r.IntN(teamKeys)), "M", strconv.Itoa(1+r.IntN(35))).Replace(writes[r.IntN(len(writes))])
}

// requirePages reads all keys at once, so that first rebuilds run side by side, and returns their versions.
func (s *site) requirePages() (versions []int64) {
	refs := make([]client.Ref, teamKeys)
	for i := range refs {
		refs[i] = client.Ref{Aggregate: "team", Key: strconv.Itoa(i + 1)}
	}
	results, err := s.client.GetMany(s.patience(), refs)
	require.NoError(s, err)
	for _, stored := range results {
		want, err := loadWithSQL(s.Context(), s.db, stored.Key)
		if versions = append(versions, stored.Value.Version); errors.Is(err, client.ErrAbsent) {
			require.ErrorIs(s, stored.Err, client.ErrAbsent, stored.Key)
			continue
		}
		var got page
		require.NoError(s, errors.Join(err, stored.Err, json.Unmarshal(stored.Value.Data, &got)))
		require.Equal(s, want, got, stored.Key)
	}
	return versions
}

var (
	quickApps = []string{"pg", "sequelize", "django", "sqlalchemy-async", "database/sql", "pgx"}
	otherApps = []string{"knex", "drizzle", "prisma", "prisma-apart", "django-async", "sqlalchemy", "gorm"}
)

// `make follow-code` sets SETTLE_FOLLOW_CODE, for all apps in both modes.
func TestEveryStoredPageEqualsTheDatabase(t *testing.T) {
	t.Parallel()
	run := func(t *testing.T, db *testenv.Database, databases, app string, rounds int) {
		s, random := followTeams(t, db, databases, app), rand.New(rand.NewPCG(1, 0))
		for range rounds {
			s.wait()
			s.requirePages()
			for range 6 {
				s.db.MustExec(teamWrite(random))
				time.Sleep(time.Duration(random.IntN(20)) * time.Millisecond) // so that some come during a rebuild
			}
		}
		require.NotContains(t, s.mustSettle("explain", "team"), "UNPROVED")
	}
	for _, app := range slices.Concat(quickApps, otherApps) {
		t.Run(app, func(t *testing.T) {
			t.Parallel()
			if os.Getenv("SETTLE_FOLLOW_CODE") != "" {
				inBothModes(t, func(t *testing.T, db *testenv.Database, databases string) { run(t, db, databases, app, 40) })
			} else if slices.Contains(quickApps, app) {
				run(t, testenv.Postgres(t), "databases: {main: '$DB'}\n", app, 10)
			}
		})
	}
}

// BenchmarkCodeWaste lets each write settle before the next, so that no debounce hides a rebuild.
func BenchmarkCodeWaste(b *testing.B) {
	for _, app := range []string{"sequelize", "drizzle", "prisma-apart", "prisma", "django"} {
		s, random := followTeams(b, testenv.Postgres(b), "databases: {main: '$DB'}\n", app), rand.New(rand.NewPCG(1, 0))
		s.wait()
		versions, changes := s.requirePages(), 0
		s.wait()
		before := s.rebuilds()
		for range 150 {
			s.db.MustExec(teamWrite(random))
			s.wait()
			for i, version := range s.requirePages() {
				if version != versions[i] {
					versions[i], changes = version, changes+1
				}
			}
		}
		rebuilds := s.rebuilds() - before
		fmt.Printf("%-13s %d rebuilds for %d changed values: %.2f\n", app, rebuilds, changes, float64(rebuilds)/float64(changes))
	}
	b.ReportMetric(0, "ns/op")
}

// BenchmarkCodeRecording asks in turn with and without a recording: for the page, and for an endpoint that loads it ten times.
func BenchmarkCodeRecording(b *testing.B) {
	for _, app := range []string{"pg", "sequelize", "prisma-apart", "django", "sqlalchemy"} {
		url := newSite(b, testenv.Postgres(b), teams, "").serveORM(app)
		for _, pages := range []int{1, 10} {
			took := map[string][]time.Duration{}
			for i := range 4000 / pages {
				how, began := []string{"plain", "recorded"}[i%2], time.Now()
				response, err := http.Get(fmt.Sprintf("%s/%s/3/%d", url, how, pages))
				require.NoError(b, err)
				_, err = io.Copy(io.Discard, response.Body)
				require.NoError(b, errors.Join(err, response.Body.Close()))
				require.Equal(b, http.StatusOK, response.StatusCode)
				took[how] = append(took[how], time.Since(began))
			}
			median := func(how string) time.Duration { return slices.Sorted(slices.Values(took[how]))[len(took[how])/2] }
			fmt.Printf("%-13s %2d pages: %v plain, %v recorded: %.3f x\n", app, pages, median("plain"), median("recorded"), float64(median("recorded"))/float64(median("plain")))
		}
	}
	b.ReportMetric(0, "ns/op")
}
