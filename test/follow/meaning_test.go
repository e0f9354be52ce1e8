package follow_test

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/testenv"
)

// A query's result can change with its surroundings, though nothing that it names has been altered.

// asOwnRole returns a site whose daemons connect as a new role, and a function that runs a
// script in which ROLE stands for that role.
func asOwnRole(t *testing.T, schema, query string) (s *site, run func(script string)) {
	t.Parallel()
	db, role := testenv.Postgres(t), "app_"+strings.ToLower(rand.Text())
	run = func(script string) { db.MustExec(strings.ReplaceAll(script, "ROLE", role)) }
	run(sales + "create role ROLE login; grant select on sales to ROLE;" + schema)
	yaml := "databases: {main: '" + strings.Replace(db.URL, "settle@", role+"@", 1) + "'}\n" + totals(query)
	return newSite(t, db, "select", yaml).install(), run
}

func TestAChangeOfWhatTheRoleMaySeeIsMadeGood(t *testing.T) {
	s, run := asOwnRole(t, `alter table sales enable row level security;
		create role ROLE_readers; create policy readers on sales to ROLE_readers using (true)`,
		"select count(*) from sales where shop = $1")
	s.start()
	require.Equal(t, "0", s.settled("a", "1"))
	for _, change := range []struct{ script, want string }{
		{"alter role ROLE bypassrls", "1"},
		{"alter role ROLE nobypassrls", "0"},
		{"grant ROLE_readers to ROLE", "1"},
		{"revoke ROLE_readers from ROLE", "0"},
	} {
		run(change.script)
		require.Equal(t, change.want, s.settled("a", "1"), change.script)
	}
}

func TestATableThatTakesOverANameIsAGap(t *testing.T) {
	s, run := asOwnRole(t, "create schema ROLE authorization ROLE", "select sum(cents) from sales where shop = $1")
	s.start()
	require.Equal(t, "5", s.settled("a", "1"))

	run("create table ROLE.sales as select 1 as shop, 7 as cents; grant select on ROLE.sales to ROLE")
	_, err := s.client.Get(s.patience(), "a", "1", client.Settled())
	require.ErrorIs(t, err, client.ErrUnsettled)
	require.Equal(t, "7", s.install().settled("a", "1"))
}

func TestAFunctionThatTakesOverANameIsMadeGood(t *testing.T) {
	s, run := asOwnRole(t, "", "select sign(cents) from sales where shop = $1")
	s.start()
	require.Equal(t, "1", s.settled("a", "1"))

	run("create function sign(n int) returns int language sql return -n")
	require.Equal(t, "-5", s.settled("a", "1"))
}

func TestANewTimeZoneIsMadeGood(t *testing.T) {
	s, run := asOwnRole(t, "alter role ROLE set timezone = 'Asia/Tokyo'",
		"select extract(hour from to_timestamp(cents)) from sales where shop = $1")
	s.start()
	require.Equal(t, "9", s.settled("a", "1"))

	run("alter role ROLE set timezone = 'UTC'")
	require.Equal(t, "0", s.settled("a", "1"))
}

func TestALookupThatForcedRowSecurityBlindsInvalidatesAll(t *testing.T) {
	s, run := asOwnRole(t, `create table lines (cents int); grant select on lines to ROLE;
		create role ROLE_owner; alter table sales owner to ROLE_owner;
		alter table sales enable row level security, force row level security; create policy daemon on sales to ROLE using (true)`,
		"select count(*) from sales join lines using (cents) where shop = $1")
	// As if the tables' owner had run the script.
	run(`do $$ declare lookup regprocedure; begin
		for lookup in select oid from pg_proc where proname like 'settle_lookup_%' loop
			execute format('alter function %s owner to ROLE_owner', lookup);
		end loop; end $$`)
	s.start()
	require.Equal(t, "0", s.settled("a", "1"))

	run("insert into lines values (5)")
	require.Equal(t, "1", s.settled("a", "1"))
}

func TestANewValueOfAVariableIsMadeGood(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Postgres(t), sales, `aggregates: {a: {sql: {database: main, follow: true, result: value,
  args: ['{key}', '${RATE:-1}'], query: 'select sum(cents) * $2::int from sales where shop = $1'}}}`).install()
	daemon := s.start()
	require.Equal(t, "5", s.settled("a", "1"))

	daemon.Stop()
	daemon.Env = []string{"RATE=3"}
	daemon.Start()
	s.awaitValue("a", "1", "15")
}
