package database

import (
	"fmt"
	"io"
	"math/rand/v2"
	"net/http"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/testenv"
)

// A workload is an app's tables, its followed queries with their stored keys, and its writes.
type workload struct {
	name, schema, pattern, args string
	queries                     map[string]string
	keys                        []string
	write                       func(r *rand.Rand) string
}

func each(n int, formats ...string) (texts []string) {
	for i := range n {
		for _, format := range formats {
			texts = append(texts, fmt.Sprintf(format, i+1))
		}
	}
	return texts
}

// In analytics, each site has reports on today, this week, this month and five closed months. Seven in ten events are page views.
var analytics = workload{
	name: "analytics", pattern: `(?P<site>\d+)/(?P<from>[\d-]+)/(?P<to>[\d-]+)`, args: "['{site}', '{from}', '{to}']",
	schema: `create table sessions as select id, 1 + id % 4 as site, 'c' || id % 5 as country, id % 10 = 9 as is_bot from generate_series(1, 200) id;
		create table events as select 1 + i % 200 % 4 as site, i % 200 as session, '2026-01-01'::timestamptz + i * interval '1 hour' as at,
			'view' as kind, '/' || i % 9 as path from generate_series(1, 4000) i;
		alter table sessions add primary key (id); create index on events (site, at)`,
	queries: map[string]string{
		"views": "select at::date, count(*) from events where site = $1 and kind = 'view' and at >= $2::date and at < $3::date + 1 group by 1 order by 1",
		"pages": "select path, count(*) from events where site = $1 and kind = 'view' and at >= $2::date and at < $3::date + 1 group by 1 order by 2 desc, 1 limit 5",
		"goals": "select kind, count(*) from events where site = $1 and kind in ('signup', 'purchase') and at >= $2::date and at < $3::date + 1 group by 1 order by 1",
		"countries": `select country, count(distinct s.id) from events e join sessions s on s.id = e.session and s.site = e.site
			where e.site = $1 and not is_bot and at >= $2::date and at < $3::date + 1 group by 1 order by 1`,
	},
	keys: each(4, "%d/2026-06-17/2026-06-17", "%d/2026-06-15/2026-06-21", "%d/2026-06-01/2026-06-30", "%d/2026-05-01/2026-05-31",
		"%d/2026-04-01/2026-04-30", "%d/2026-03-01/2026-03-31", "%d/2026-02-01/2026-02-28", "%d/2026-01-01/2026-01-31"),
	write: func(r *rand.Rand) string {
		kind := []string{"view", "view", "view", "view", "view", "view", "view", "click", "click", "signup"}[r.IntN(10)]
		return fmt.Sprintf("insert into events select site, id, '2026-06-17 12:00', '%s', '/%d' from sessions where id = %d", kind, r.IntN(9), 1+r.IntN(200))
	},
}

// In the forum, a quarter of the posts are hidden or deleted, and one in fifty is pinned in every community.
var forum = workload{
	name: "forum", pattern: `\d+`, args: "['{key}']",
	schema: `create table posts as select id, 1 + id % 20 as community, 1 + id % 19 as author, 'post ' || id as title, id % 7 = 0 as hidden,
			case when id % 8 = 0 then now() end as deleted_at, id % 50 = 1 as pinned, 0 as score, 0 as views from generate_series(1, 400) id;
		create table comments (post int, author int, removed bool); alter table posts add primary key (id); create index on comments (post)`,
	queries: map[string]string{
		"feed": `select title, score, (select count(*) from comments c where c.post = p.id and not removed) from posts p
			where (community = $1 or pinned) and not hidden and deleted_at is null order by pinned desc, id desc limit 20`,
		"profile": "select count(*), sum(score) from posts where author = $1 and deleted_at is null",
		"queue":   "select title from posts where community = $1 and hidden and deleted_at is null order by id",
	},
	keys: each(20, "%d"),
	write: func(r *rand.Rand) string {
		writes := []string{
			"update posts set score = score + 1 where id = ?", "update posts set score = score + 1 where id = ?", "update posts set score = score + 1 where id = ?",
			"insert into comments values (?, 1, false)", "insert into comments values (?, 2, false)", "insert into comments values (?, 3, true)",
			"update posts set views = views + 1 where id = ?", "update posts set title = title || '!' where id = ?",
			"update posts set hidden = not hidden where id = ?", "update posts set deleted_at = now() where id = ?",
		}
		return strings.Replace(writes[r.IntN(len(writes))], "?", fmt.Sprint(1+r.IntN(400)), 1)
	},
}

// BenchmarkWaste lets each write settle before the next, so that no debounce hides a rebuild.
func BenchmarkWaste(b *testing.B) {
	for _, w := range []workload{analytics, forum} {
		for _, side := range []string{"the release", "triggers", "the log"} {
			rebuilds, changes := w.run(b, side)
			b.Logf("%-10s %-12s %5d rebuilds for %4d changed values: %.2f", w.name, side, rebuilds, changes, float64(rebuilds)/float64(changes))
		}
	}
	b.ReportMetric(0, "ns/op")
}

func (w workload) yaml() string {
	lines := []string{"aggregates:"}
	for name, query := range w.queries {
		lines = append(lines, fmt.Sprintf("  %s: {debounce: 20ms, key_pattern: '%s', sql: {database: main, follow: true, args: %s, query: %q}}", name, w.pattern, w.args, query))
	}
	return strings.Join(lines, "\n")
}

func (w workload) run(b *testing.B, side string) (rebuilds, changes int) {
	s := newSite(b, w.schema, w.yaml())
	switch side {
	case "the log":
		s = newSiteOn(b, testenv.StartLogicalPostgres(b).NewDatabase(b), w.schema, w.yaml()).fromLog()
	case "the release":
		s.binary = testenv.ReleasedBinary(b)
	}
	daemon := s.install().start()
	defer daemon.Stop()
	s.settle("wait")
	for name := range w.queries {
		for _, key := range w.keys {
			s.fetch(daemon.URL + "/v1/values/" + name + "/" + key)
		}
	}
	s.settle("wait")

	stored, unchanged := s.rebuildsOf(daemon, "stored"), s.rebuildsOf(daemon, "unchanged")
	random := rand.New(rand.NewPCG(1, 0))
	for range 100 {
		s.db.MustExec(w.write(random))
		s.settle("wait")
	}
	changes = s.rebuildsOf(daemon, "stored") - stored
	return changes + s.rebuildsOf(daemon, "unchanged") - unchanged, changes
}

// rebuildsOf goes by HTTP, which every release speaks.
func (s *site) rebuildsOf(daemon *testenv.Daemon, outcome string) (total int) {
	counters := regexp.MustCompile(`(?m)^settle_rebuilds_total\{.*outcome="` + outcome + `".*\} (\d+)$`)
	for _, match := range counters.FindAllStringSubmatch(s.fetch(daemon.URL+"/metrics"), -1) {
		count, err := strconv.Atoi(match[1])
		require.NoError(s, err)
		total += count
	}
	return total
}

func (s *site) fetch(url string) string {
	response, err := http.Get(url) //nolint:gosec,noctx // the benchmark's own daemon
	require.NoError(s, err)
	defer response.Body.Close()
	body, err := io.ReadAll(response.Body)
	require.NoError(s, err)
	require.Equal(s, http.StatusOK, response.StatusCode, "%s", body)
	return string(body)
}

// BenchmarkTriggerCost is that of one INSERT of the analytics workload to the app's own backend. It needs Linux.
func BenchmarkTriggerCost(b *testing.B) {
	cost := func(s *site) func() float64 {
		return func() float64 {
			random := rand.New(rand.NewPCG(1, 0))
			return s.backendTimeOf(func(int) string { return analytics.write(random) })
		}
	}
	released := newSite(b, analytics.schema, analytics.yaml())
	released.binary = testenv.ReleasedBinary(b)
	compare(b, "µs of the backend a write",
		contender{"the release's triggers", cost(released.install())},
		contender{"triggers", cost(newSite(b, analytics.schema, analytics.yaml()).install())},
		contender{"no triggers", cost(newSite(b, analytics.schema, ""))})
}
