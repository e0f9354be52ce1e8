package follow_test

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/testenv"
)

// A tenancy is a site with roles of its own, whose names end in $: anon$ cannot log in, and
// app$ and daemon$ can. Default privileges give all three every new object.
type tenancy struct {
	*site
	named func(string) string
}

func newTenancy(t *testing.T, yaml string) tenancy {
	db := testenv.Postgres(t)
	named := strings.NewReplacer("$1", "$1", "$DB", "$DB", "$", "_"+strings.ToLower(rand.Text())).Replace
	schema := `create role anon$; create role app$ login; create role daemon$ login; create role writer$;
		create role backup$ login bypassrls; create table private (); alter table private enable row level security;
		alter default privileges grant select on tables to backup$; alter default privileges grant select on sequences to backup$;
		alter default privileges in schema public grant all on tables to anon$;
		alter default privileges in schema public grant select, insert, update, delete on tables to app$, daemon$;
		alter default privileges grant all on functions to anon$, app$;
		alter default privileges grant all on sequences to anon$, app$;` + tracker
	url := strings.Replace(db.URL, "settle@", named("daemon$@"), 1)
	return tenancy{newSite(t, db, named(schema), "databases: {main: '"+url+"'}\n"+yaml), named}
}

// rights lists what a role may do with Settle's objects.
func (s tenancy) rights(role string) []string {
	rights, err := database.Column[string](s.Context(), s.db, `
		select p || ' ' || relname from pg_class, unnest('{select, insert, update, delete, truncate, trigger}'::text[]) p
		where relname like 'settle%' and relkind in ('r', 'S') and has_table_privilege($1, oid, p)
		union all select 'call ' || proname from pg_proc where proname like 'settle%' and has_function_privilege($1, oid, 'execute') order by 1`, s.named(role))
	require.NoError(s, err)
	return rights
}

func TestSettlesObjectsAreLeftToTheRolesThatNeedThem(t *testing.T) {
	const query = "select count(*) from comments c join issues i on i.id = c.issue where project = $1"
	lookup := "{table: comments, invalidate: [{aggregate: a, lookup: {database: main, query: 'select project from issues where id = $1', args: ['{issue}']}}]}"
	for name, yaml := range map[string]string{"followed": totals(query), "listed": listed(query, lookup)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newTenancy(t, yaml)
			s.install()
			require.Empty(t, s.rights("anon$"))
			require.Equal(t, []string{"insert settle_outbox"}, s.rights("app$"), "an app that writes its own rows does not fail")

			s.db.MustExec(s.named(`grant insert on settle_outbox to writer$;
				alter default privileges in schema public revoke all on tables from anon$;
				grant all on all tables in schema public to anon$; grant all on all functions in schema public to anon$, public`))
			_, stderr, err := s.settle("check")
			require.NoError(t, err, stderr)
			require.Contains(t, stderr, s.named("open to anon$, public"))

			s.install()
			require.Empty(t, s.rights("anon$"))
			require.Subset(t, s.rights("backup$"), []string{"select settle_outbox", "select settle_lookups", "select settle_outbox_id_seq"})
			require.Equal(t, []string{"insert settle_outbox"}, s.rights("writer$"), "a grant by hand stays")
			_, stderr, err = s.settle("check")
			require.NoError(t, err, stderr)
			require.NotContains(t, stderr, "open to")

			daemon := s.start()
			require.Equal(t, "0", s.settled("a", "1"))
			s.db.MustExec(s.named("begin; set local role app$; insert into comments values (5); insert into settle_outbox (aggregate, event_key) values ('a', '3') returning id; commit"))
			require.Equal(t, "1", s.settled("a", "1"))
			require.NotContains(t, daemon.Log(), "failed")
		})
	}
}

func TestTheTableAloneIsKeptFromRolesThatCannotBeTheRelay(t *testing.T) {
	t.Parallel()
	s := newTenancy(t, "")
	script, _, err := s.settle("outbox", "sql", "--dialect", "postgres")
	require.NoError(t, err)
	s.db.MustRun(script)
	require.Empty(t, s.rights("anon$"))
	require.Contains(t, s.rights("daemon$"), "delete settle_outbox")
}

func TestARelayKeepsWhatItHadThroughAnotherRole(t *testing.T) {
	for name, c := range map[string]struct{ grants, user string }{
		"public":           {"alter default privileges grant all on tables to public", "daemon$@"},
		"a group":          {"grant anon$ to daemon$", "daemon$@"},
		"a role it sets":   {"grant anon$ to daemon$; alter role daemon$ set role anon$", "daemon$@"},
		"with no name yet": {"alter default privileges grant all on tables to public", ""},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := newTenancy(t, "outbox: [{database: main}]")
			s.db.MustExec(s.named("alter default privileges in schema public revoke all on tables from daemon$;" + c.grants))
			own := s.yaml
			s.yaml = strings.Replace(own, s.named("daemon$@"), s.named(c.user), 1)
			for range 2 {
				s.db.MustRun(s.mustSettle("outbox", "sql"))
			}
			s.yaml = own
			_, stderr, err := s.settle("check")
			require.NoError(t, err, stderr)
			require.Empty(t, s.rights("writer$"))
		})
	}
}
