package follow_test

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/daemon"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/testenv"
)

// A script is an endpoint whose answer for each key the test has set.
type script struct {
	*site
	answers sync.Map // of func() string
	runs    atomic.Int64
}

func newScript(t *testing.T, db *testenv.Database, databases, schema string, policies ...string) *script {
	s := &script{site: newSite(t, db, teams+";"+schema, withTables(databases))}
	server := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, req *http.Request) {
		s.runs.Add(1)
		if answer, exists := s.answers.Load(req.URL.Path[1:]); exists {
			_, _ = io.WriteString(w, answer.(func() string)())
		} else {
			http.NotFound(w, req)
		}
	}))
	t.Cleanup(server.Close)
	s.yaml += endpointYAML(server.URL, policies...)
	s.install().start()
	s.wait()
	return s
}

const withTriggers = "databases: {main: '$DB'}\n"

func answerOf(value any, sql string, args ...any) string {
	text, _ := json.Marshal(map[string]any{"value": value, "reads": []any{map[string]any{"sql": sql, "args": args}}})
	return string(text)
}

// reports has a key report a statement, and builds it. Its value is the count of the endpoint's runs.
func (s *script) reports(key, sql string, args ...any) {
	s.answers.Store(key, func() string { return answerOf(s.runs.Load(), sql, args...) })
	s.read("team", key)
}

// reached returns those of the keys that a change has had rebuilt.
func (s *script) reached(change string, keys ...string) (rebuilt []string) {
	s.wait()
	before := map[string]string{}
	for _, key := range keys {
		before[key] = s.read("team", key)
	}
	s.db.MustExec(change)
	s.wait()
	for _, key := range keys {
		if s.read("team", key) != before[key] {
			rebuilt = append(rebuilt, key)
		}
	}
	return rebuilt
}

func TestAChangeReachesTheValuesThatAskedForItsRow(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, db *testenv.Database, databases string) {
		s := newScript(t, db, databases, `create table typed (u uuid, n numeric, at timestamptz, word text); create index on typed (u, n, at, word);
			create view named as select m.name, t.id as team from member m join team t on t.id = team_id`)
		const uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"
		statements := map[string][]any{
			"argument":  {"select name from member where team_id = $1", "007"},
			"literal":   {"/* app */ SELECT name FROM member WHERE 7 = team_id LIMIT 21; commit;"},
			"list":      {"select name from member where team_id in ($2, 2, $1)", 1, 7},
			"array":     {"select name from member where team_id = any('{7,8}'::int2[])"},
			"view":      {"select name from named where team = $1", 7},
			"other":     {"select name from member where team_id in (8, 9)"},
			"null":      {"select name from member where team_id = $1", nil},
			"unknown":   {"select name from member where team_id = $1", map[string]any{}},
			"unindexed": {"select id from member where name = 'secret'"},
			"grouped":   {"select team_id = 1, count(*) from member group by team_id = 1"},
			"join":      {"select b.name from badge b join member m on m.id = member_id where team_id = $1", 7},
			"uuid":      {"select 1 from typed where u = $1", strings.ToUpper(uuid)},
			"number":    {"select 1 from typed where n = 1.50 and word = 'it''s'"},
			"no array":  {"select 1 from typed where word = $1", []string{"a"}},
			"spaced":    {"select 1 from typed where word = any($1)", "{\va}"},
			"today":     {"select 1 from typed where word = 'today' and n = 2"},
			"time":      {"select 1 from typed where at = $1", "2026-03-01T13:00:00.000+01:00"},
		}
		var keys []string
		for key, statement := range statements {
			s.reports(key, statement[0].(string), statement[1:]...)
			keys = append(keys, key)
		}
		require.ElementsMatch(t, strings.Fields("argument literal list array view unknown unindexed grouped join"),
			s.reached("insert into member (id, team_id, name) values (99, 7, 'new')", keys...))
		require.Equal(t, []string{"join"}, s.reached("insert into badge (member_id, name) values (99, 'gold')", keys...))
		require.Empty(t, s.reached("insert into badge (member_id, name) values (1, 'gold')", keys...))
		require.ElementsMatch(t, []string{"no array", "spaced"}, s.reached("insert into typed values (null, 1.5, now(), 'its')", keys...))
		require.ElementsMatch(t, []string{"uuid", "number", "time", "no array", "spaced"}, s.reached("insert into typed values ('"+uuid+"', 1.5, '2026-03-01 12:00Z', 'it''s')", keys...))
		require.Contains(t, s.reached("insert into badge (member_id, name) select 99, '' from generate_series(1, 2000)", keys...), "join")

		shown := s.mustSettle("explain", "team") + s.mustSettle("inspect", "team", "unindexed")
		require.Contains(t, shown, "select name from member where team_id in ($1)\n  member  where team_id is $1")
		require.Regexp(t, `statement +select id from member where name = \$1`, shown)
		require.Contains(t, shown, "name has no index")
		require.NotRegexp(t, "secret|today|UNPROVED", shown)
		_, tried, err := s.settle("try", "team", "join")
		require.NoError(t, err)
		require.Contains(t, tried, "where member.team_id is $1, looked up through member")
	})
}

func TestAChangeBeforeItsFormIsKnownIsNotLost(t *testing.T) {
	t.Parallel()
	inBothModes(t, func(t *testing.T, db *testenv.Database, databases string) {
		s := newScript(t, db, databases, "")
		var once sync.Once
		s.answers.Store("1", func() string {
			count := s.db.Int("select count(*) from member where team_id = 1")
			once.Do(func() {
				s.db.MustExec("insert into member (team_id, name) values (1, 'late')")
				_, _ = s.client.Get(s.patience(), "team", "absent", client.Settled()) // so the relay has dropped the row
			})
			return answerOf(count, "select count(*) from member where team_id = $1", 1)
		})
		require.Equal(t, "4", s.read("team", "1"))
	})
}

func TestAKnownFormNeedsNoDatabase(t *testing.T) {
	t.Parallel()
	server := testenv.StartPostgres(t)
	s := newScript(t, server.NewDatabase(t), withTriggers, "")
	s.reports("1", "select name from member where team_id in (1)")
	server.Kill()
	before := s.runs.Load()
	s.reports("2", "select name from member where team_id in (2, 3)")
	require.Equal(t, before+1, s.runs.Load())
}

func TestOnlyAValueThatCannotBeFollowedIsUnproved(t *testing.T) {
	t.Parallel()
	s := newScript(t, testenv.Postgres(t), withTriggers, "create function hidden() returns int language plpgsql as 'begin return 1; end'")
	s.db.MustExec("create table later (id int primary key)")
	reasons := map[string]string{
		"delete from badge":                                "may only read",
		"with gone as (delete from badge) select 1":        "changes data",
		"SET LOCAL search_path = other":                    "search path",
		"select set_config('role', 'other', true)":         "search path or the role",
		"select hidden()":                                  "hidden is a function",
		"select * from later where id = 1":                 "later, which is not watched",
		"select now(), name from team where id = 1":        "reads the clock",
		"select 1 where date '2026-01-01' = '12:00 today'": "reads the clock",
		"select 1 where date '2026-01-01' < '11:00 today'": "reads the clock",
		"select current_date":                              "reads the clock",
		"select name from team where id = 1 'secret'":      "SQLSTATE 42601",
		"begin; set local statement_timeout = 5; end;":     "has reported none",
	}
	s.reports("fine", "select name from team where id = $1", 1)
	s.reports("bad date", "select name from team where '2026-01-01'::date < 'x'")
	s.reports("good date", "select name from team where '2026-01-01'::date < '2026-02-01'")
	for sql := range reasons {
		s.reports(fmt.Sprintf("%x", sql), sql)
	}
	doubtOf := func(key string) *client.Doubt {
		value, err := s.client.Get(t.Context(), "team", key, client.NoWait())
		require.NoError(t, err)
		return value.Unproved
	}
	for sql, reason := range reasons {
		key := fmt.Sprintf("%x", sql)
		testenv.Until(t, sql+" is unproved", func() bool { return doubtOf(key) != nil })
		require.Contains(t, doubtOf(key).String(), reason)
		require.NotRegexp(t, "secret|today", doubtOf(key).String())
	}
	require.Nil(t, doubtOf("fine"))
	require.Nil(t, doubtOf("good date"))
	require.EqualValues(t, 40, s.db.Int("select count(*) from badge"), "a statement is never run")
	clock := fmt.Sprintf("%x", "select current_date")
	require.NotEqual(t, s.read("team", clock, client.NoWait()), s.settled("team", clock))

	later := fmt.Sprintf("%x", "select * from later where id = 1")
	_, warnings, err := s.settle("install")
	require.NoError(t, err)
	require.NotContains(t, warnings, "other rules")
	s.wait()
	require.Equal(t, []string{later}, s.reached("insert into later values (1)", later, "fine"))
}

func TestAFormThatNoValueUsesIsForgottenUnlessItsCodeIsSlow(t *testing.T) {
	t.Parallel()
	s := newScript(t, testenv.Postgres(t), withTriggers, "", "timeout: 10s")
	var once sync.Once
	s.answers.Store("slow", func() string {
		once.Do(func() { time.Sleep(2200 * time.Millisecond) })
		return answerOf(1, "table badge")
	})
	s.read("team", "slow")
	s.reports("quick", "table member")
	s.mustSettle("purge", "team", "slow")
	s.mustSettle("purge", "team", "quick")
	testenv.Until(t, "the form is forgotten", func() bool { return !strings.Contains(s.mustSettle("explain", "team"), "table member") })
	require.Contains(t, s.mustSettle("explain", "team"), "table badge")
}

func TestAMigrationRebuildsTheValuesWhoseStatementsItTouches(t *testing.T) {
	t.Parallel()
	s := newScript(t, testenv.Postgres(t), withTriggers, "create view names as select id, name from team; create table spare (id int)")
	s.reports("view", "select name from names where id = $1", 1)
	s.reports("plain", "select name from badge where id = $1", 1)
	require.Equal(t, []string{"view"}, s.reached("create or replace view names as select id, name from member", "view", "plain"))
	require.Equal(t, []string{"view"}, s.reached("update member set name = 'x' where id = 1", "view", "plain"))
	require.Empty(t, s.reached("drop table spare; create index on team (name)", "view", "plain"))
}

func TestAMalformedAnswerFailsTheRebuildAndKeepsTheValue(t *testing.T) {
	t.Parallel()
	s := newScript(t, testenv.Postgres(t), withTriggers, "")
	s.answers.Store("1", func() string {
		return "\ufeff" + `{"Value": 7, "Reads": [{"SQL": "select\r\nname from team where id = $1;", "args": [1]}]}` + "\r\n"
	})
	require.Equal(t, "7", s.read("team", "1"))
	for answer, cause := range map[string]string{
		"<html>secret":  "not JSON",
		`["secret"]`:    "not of the form",
		`{"value": 1}`:  `no "reads"`,
		`{"reads": []}`: `no "value"`,
		`{"value": 1, "reads": [{"sql": "select 1", "args": {"a": "secret"}}]}`:              "reads[0]",
		`{"value": 1, "reads": [` + strings.Repeat(`{"sql": "table t"},`, 10_000) + "null]}": "over 10000 statements",
	} {
		s.answers.Store("1", func() string { return answer })
		s.mustSettle("emit", "team", "1", "--now")
		var inspected string
		testenv.Until(t, cause, func() bool {
			inspected = s.mustSettle("inspect", "team", "1")
			return strings.Contains(inspected, cause)
		})
		require.NotContains(t, inspected, "secret")
		require.Equal(t, "7", s.read("team", "1"))
	}
}

func TestAnAbsenceEndsWithAnyChange(t *testing.T) {
	t.Parallel()
	s := newScript(t, testenv.Postgres(t), withTriggers, "")
	for key, change := range map[string]string{"11": "insert into team values (11, 'new', false)", "12": "create view more as table team"} {
		_, err := s.client.Get(s.patience(), "team", key)
		require.ErrorIs(t, err, client.ErrAbsent)
		s.answers.Store(key, func() string { return answerOf("new", "table team") })
		s.db.MustExec(change)
		s.wait()
		require.Equal(t, `"new"`, s.settled("team", key))
	}
}

func TestAValueWithThousandsOfRowsIsReachedByAnyOfTheirTable(t *testing.T) {
	t.Parallel()
	s := newScript(t, testenv.Postgres(t), withTriggers, "")
	ids := make([]any, 3000)
	for i := range ids {
		ids[i] = i
	}
	s.reports("many", "select name from member where id = any($1)", ids)
	require.Equal(t, []string{"many"}, s.reached("update member set name = 'x' where id = 30", "many"))
	require.Empty(t, s.reached("delete from badge", "many"))
}

func TestGoRefusesAStatementOutsideARebuild(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Postgres(t), teams, withTables(withTriggers)+inGoYAML).install()
	s.embed(func(d *daemon.Daemon) handlers.Handler {
		db, err := d.DB("main")
		require.NoError(t, err)
		_, err = db.ExecContext(t.Context(), "delete from badge")
		require.ErrorIs(t, err, daemon.ErrUnrecorded)
		stmt, err := db.PrepareContext(t.Context(), "delete from badge")
		require.NoError(t, err)
		defer stmt.Close()
		_, err = stmt.ExecContext(t.Context())
		require.ErrorIs(t, err, daemon.ErrUnrecorded)
		pool, err := d.Pool("main")
		require.NoError(t, err)
		_, err = pool.Exec(t.Context(), "delete from badge")
		require.ErrorIs(t, err, daemon.ErrUnrecorded)
		return handlers.JSON(func(_ context.Context, req handlers.Request) (page, error) {
			return loadWithSQL(t.Context(), db, req.Key)
		})
	})
	_, err := s.client.Get(s.patience(), "team", "1")
	require.ErrorContains(t, err, "not that of a followed handler")
	require.EqualValues(t, 40, s.db.Int("select count(*) from badge"))
}

func TestRecordersTellTheSearchPathAndRefuseAReplica(t *testing.T) {
	t.Parallel()
	primary := testenv.StartPostgres(t)
	s := newSite(t, primary.NewDatabase(t), teams+`; create schema "Other";
		create function move() returns text language sql as $$ select set_config('search_path', '"Other", public', false) $$`, "")
	standby := newSite(t, testenv.SQLite(t), "select 1", "")
	standby.db = primary.StartStandby(t).Same(t, s.db)
	for _, app := range []string{"pg", "django"} {
		url := s.serveORM(app)
		_, answer := fetch(t, url+"/recorded/1")
		require.Contains(t, answer, `"\"public\""`)
		_, answer = fetch(t, url+"/two-in-one/1")
		require.Contains(t, answer, `"\"public\""`, "a text that begins with SET may read too")
		_, answer = fetch(t, url+"/moved/1")
		require.Contains(t, answer, `"\"Other\", \"public\""`)
		require.NotContains(t, answer, `"\"public\""`)
	}
	for _, app := range []string{"pg", "sqlalchemy", "sqlalchemy-async"} {
		_, answer := fetch(t, standby.serveORM(app)+"/recorded/1")
		require.Contains(t, answer, "read from a replica")
	}
}
