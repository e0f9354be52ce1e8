package follow_test

import (
	"crypto/rand"
	"fmt"
	"io"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/testenv"
)

const sales = "create table sales (shop int, cents int);\ninsert into sales values (1, 5), (2, 6);"

func totals(query string) string {
	return fmt.Sprintf("aggregates: {a: {debounce: 20ms, sql: {database: main, follow: true, result: value, args: ['{key}'], query: %q}}}", query)
}

func (s *site) awaitValue(aggregate, key, want string) {
	s.Helper()
	testenv.Until(s, "the value is "+want, func() bool { return s.read(aggregate, key) == want })
}

func fetch(t *testing.T, url string) (status int, body string) {
	t.Helper()
	response, err := http.Get(url)
	require.NoError(t, err)
	defer response.Body.Close()
	data, err := io.ReadAll(response.Body)
	require.NoError(t, err)
	return response.StatusCode, string(data)
}

func TestAReplacedViewIsAGapUntilTheRulesAreInstalledAgain(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Postgres(t), sales+"create table refunds (like sales); create view money as select * from sales",
		totals("select sum(cents) from money where shop = $1")).install()
	daemon := s.start()
	require.Equal(t, "5", s.settled("a", "1"))

	s.db.MustExec("create or replace view money as select * from sales union all select * from refunds")
	testenv.Until(t, "status shows the gap", func() bool { return strings.Contains(fmt.Sprint(s.status().Outboxes), "refunds") })
	_, stderr, err := s.settle("check")
	require.Error(t, err)
	require.Contains(t, stderr, "refunds")
	_, metrics := fetch(t, daemon.URL+"/metrics")
	require.Contains(t, metrics, `settle_outbox_gaps{outbox="main"} 1`)
	_, err = s.client.Get(s.patience(), "a", "1", client.Settled())
	require.ErrorIs(t, err, client.ErrUnsettled)

	s.db.MustExec("insert into refunds values (1, -2)")
	require.Equal(t, "3", s.install().settled("a", "1"))
	_, stderr, err = s.settle("check")
	require.NoError(t, err, stderr)
}

func TestAGapThatOneReplicaSeesShowsSteadilyAndOnItsAggregate(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Postgres(t), sales+"create table refunds (like sales)", totals("select sum(cents) from sales where shop = $1")).install()
	s.start()
	require.Equal(t, "5", s.settled("a", "1"))
	s.yaml = strings.Replace(s.yaml, "from sales", "from sales join refunds using (shop, cents)", 1)
	deployed := s.start()
	testenv.Until(t, "status shows the gap", func() bool { return len(s.status().Outboxes[0].Gaps) > 0 })

	// As the old replica does every two seconds.
	require.NoError(t, fleet.NewReporter(store.New(s.client.Redis(), "")).Report(t.Context(), fleet.Feed{Kind: fleet.OutboxDependency, Name: "main"}))
	status := s.status()
	require.Contains(t, fmt.Sprint(status.Outboxes[0].Gaps), "refunds")
	testenv.Until(t, "the aggregate is unproved", func() bool { return s.status().Aggregates[0].Unproved != nil })
	require.Contains(t, s.status().Aggregates[0].Unproved.Reason, "refunds")
	testenv.Until(t, "so is its key", func() bool {
		inspected, _, err := s.settle("inspect", "a", "1")
		return err == nil && strings.Contains(inspected, "unproved") && strings.Contains(inspected, "refunds")
	})

	deployed.Kill()
	testenv.Until(t, "the gap goes with its replica", func() bool { return len(s.status().Outboxes[0].Gaps) == 0 })
}

func TestChangesThatFireNoTriggerAreMadeGood(t *testing.T) {
	const partitioned = `create table sales (shop int, cents int) partition by list (cents); create table five partition of sales for values in (5);
		create table rest partition of sales default; insert into sales values (1, 5), (1, 6)`
	const query = "select coalesce(sum(cents), 0) from sales where shop = "
	byHand := fmt.Sprintf(`
aggregates: {a: {sql: {database: main, result: value, args: ['{key}'], query: %q}}}
outbox: [{database: main, triggers: [{table: sales, invalidate: [{aggregate: a, key: '{shop}'}]}]}]`, query+"?")
	type change struct {
		open                       func(testing.TB) *testenv.Database
		schema, yaml, script, want string
	}
	// Side by side, since a plain read waits for the relay's next inspection. A settled one does not.
	var made []func()
	for _, c := range []change{
		{testenv.Postgres, partitioned, totals(query + "$1"), "drop table five", "6"},
		{testenv.Postgres, sales, totals(query + "$1"), "alter table sales alter cents type int using cents * 2", "10"},
		{testenv.Postgres, sales, totals(query + "$1"), "alter table sales disable trigger user; update sales set cents = 9; alter table sales enable trigger user", "9"},
		{testenv.MySQL, sales, byHand, "truncate sales", "0"},
	} {
		s := newSite(t, c.open(t), c.schema, c.yaml).install()
		s.start()
		require.NotEqual(t, c.want, s.settled("a", "1"))
		testenv.Until(t, "the relay knows the tables", func() bool { return s.client.Redis().HLen(t.Context(), "settle:{@fleet}:shapes:main").Val() > 0 })
		s.db.MustExec(c.script)
		made = append(made, func() { s.awaitValue("a", "1", c.want) })

		other := newSite(t, c.open(t), c.schema, c.yaml).install()
		other.start()
		require.NotEqual(t, c.want, other.settled("a", "1"))
		other.db.MustExec(c.script)
		require.Equal(t, c.want, other.settled("a", "1"), c.script)
	}
	for _, await := range made {
		await()
	}
}

func TestCheckNamesAQueryThatIsNotFollowedBesideOneThatIs(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Postgres(t), sales, `
aggregates:
  a: {sql: {database: main, follow: true, query: select count(*) from sales}, on_change: [{aggregate: dependent}]}
  forgotten: {sql: {database: main, query: select count(*) from sales}}
  dependent: {sql: {database: main, query: select count(*) from sales}}`).install()
	_, stderr, err := s.settle("check")
	require.NoError(t, err, stderr)
	require.Contains(t, stderr, "aggregates.forgotten.sql reads sales, which no trigger watches")
	require.NotContains(t, stderr, "aggregates.dependent")
}

func TestCheckNamesATableThatNoTriggerWatches(t *testing.T) {
	t.Parallel()
	testenv.OnEachDatabase(t, func(t *testing.T, db *testenv.Database) {
		s := newSite(t, db, sales+"\ncreate table shops (id int, name text);\ncreate view named as select id, name as sales from shops;", `
aggregates: {a: {sql: {database: main, query: "select n.sales, cents from sales s, named n where n.id = s.shop"}}}
outbox: [{database: main, triggers: [{table: sales, invalidate: [{aggregate: a}]}]}]`).install()
		_, stderr, err := s.settle("check")
		require.NoError(t, err, stderr)
		require.Contains(t, stderr, "aggregates.a.sql reads shops, which no trigger watches")
	})
}

func TestRowSecurityIsFollowedAndNoSettingOutlivesItsQuery(t *testing.T) {
	t.Parallel()
	db, role := testenv.Postgres(t), "app_"+strings.ToLower(rand.Text())
	s := newSite(t, db, fmt.Sprintf(`create role %s login; create table orders (id int, shop int); create table lines ("order" int, cents int);
		insert into orders values (1, 1), (2, 2); insert into lines values (1, 5), (2, 6); grant select on orders, lines to %[1]s;
		alter table orders enable row level security; create policy own on orders using (shop = nullif(current_setting('app.shop', true), '')::int)`, role), `
databases: {main: {url: '`+strings.Replace(db.URL, "settle@", role+"@", 1)+`', max_connections: 1}}
aggregates:
  a: {sql: {database: main, follow: true, result: value, settings: {app.shop: '{key}'}, query: 'select sum(cents) from orders join lines on "order" = id'}}
  bare: {sql: {database: main, result: value, query: select count(*) from orders}}`).install()
	explained, _, err := s.settle("explain", "a")
	require.NoError(t, err)
	require.Regexp(t, `orders +id, shop +the key is shop\nlines +cents, order +looked up through orders`, explained)

	s.start()
	require.Equal(t, []string{"5", "6", "0"}, []string{s.settled("a", "1"), s.settled("a", "2"), s.read("bare", "")})
	db.MustExec(`insert into lines values (1, 10)`)
	require.Equal(t, "15", s.settled("a", "1"))
	require.Empty(t, s.status().Outboxes[0].Error)
}
