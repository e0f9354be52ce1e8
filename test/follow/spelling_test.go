package follow_test

import (
	"bufio"
	"fmt"
	"net/http"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/testenv"
)

// A spelling is a column's type, a value, the keys that must follow it, and those that must be refused.
type spelling struct {
	column, value string
	kept, refused []string
}

const uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"

func requireKeptOrRefused(t *testing.T, db *testenv.Database, prelude string, spellings []spelling, aggregate func(name string) (sql, trigger string)) {
	schema, aggregates, triggers := prelude, "aggregates:\n", ""
	for i, c := range spellings {
		name := fmt.Sprint("t", i)
		schema += fmt.Sprintf("create table %s (k %s, n int);\ninsert into %[1]s values (%[3]s, 1);\n", name, c.column, c.value)
		sql, trigger := aggregate(name)
		aggregates, triggers = aggregates+fmt.Sprintf("  %s: {debounce: 0s, sql: {database: main, result: value, args: ['{key}'], %s}}\n", name, sql), triggers+trigger
	}
	s := newSite(t, db, schema, aggregates+"outbox: [{database: main, triggers: ["+triggers+"]}]").install()
	s.start()
	for i, c := range spellings {
		name := fmt.Sprint("t", i)
		for _, want := range []string{"1", "2"} {
			db.MustExec("update " + name + " set n = " + want)
			for _, key := range c.kept {
				require.Equal(t, want, s.settled(name, key), "%s as %q", c.column, key)
			}
		}
		for _, key := range c.refused {
			_, err := s.client.Get(s.patience(), name, key)
			require.ErrorIs(t, err, event.ErrInvalid, "%s as %q", c.column, key)
		}
	}
}

func TestAWatchOfAKeyThatCanNeverBeBuiltIsRefused(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Postgres(t), "create table t (k int)", followed(map[string]string{"a": "select count(*) from t where k = $1"})).install()
	url := s.start().URL + "/v1/watch"
	s.settled("a", "42")
	for _, err := range s.client.WatchKeys(s.patience(), []client.Ref{{Aggregate: "a", Key: "042"}}) {
		require.ErrorIs(t, err, event.ErrInvalid)
	}
	status, body := fetch(t, url+"?key=a/042")
	require.Equal(t, http.StatusBadRequest, status)
	require.Contains(t, body, "write it like")

	response, err := http.Post(url, "application/json", strings.NewReader(`{"keys": ["a/42", "a/042"], "versions": {"a/042": 1}}`))
	require.NoError(t, err)
	defer response.Body.Close()
	var events []string
	for lines := bufio.NewScanner(response.Body); len(events) < 3 && lines.Scan(); {
		if name, isEvent := strings.CutPrefix(lines.Text(), "event: "); isEvent {
			events = append(events, name)
		}
	}
	require.ElementsMatch(t, []string{"refused", "ready", "rebuilt"}, events)
}

func byHand(placeholder string) func(string) (string, string) {
	return func(name string) (string, string) {
		return fmt.Sprintf("query: 'select n from %s where k = %s'", name, placeholder), fmt.Sprintf("{table: %s, invalidate: [{aggregate: %[1]s, key: '{k}'}]},", name)
	}
}

// byLookup has the key's text made in Go, and not by the trigger.
func byLookup(placeholder string) func(string) (string, string) {
	return func(name string) (string, string) {
		query, _ := byHand(placeholder)(name)
		return query, fmt.Sprintf("{table: %s, invalidate: [{aggregate: %[1]s, lookup: {database: main, query: 'select k from %[1]s where n + 0 = %s', args: ['{n}']}}]},", name, placeholder)
	}
}

func TestEachSpellingOfAKeyIsKeptFreshOrRefused(t *testing.T) {
	onPostgres := []spelling{
		{"bigint", "7", []string{"7"}, []string{"007", "+7", " 7"}},
		{"uuid", "'" + uuid + "'", []string{uuid}, []string{strings.ToUpper(uuid), strings.ReplaceAll(uuid, "-", "")}},
		{"text", "'007 X'", []string{"007 X"}, nil},
		{"citext", "'Bob'", []string{"Bob", "bob", "BOB"}, nil},
		{"char(4)", "'ab'", []string{"ab", "ab  "}, nil},
		{"numeric", "1.50", []string{"1.50", "1.5", "01.500"}, nil},
		{"date", "'2026-03-01'", []string{"2026-03-01"}, []string{"2026-3-1", "20260301"}},
		{"bool", "true", []string{"true"}, []string{"t", "TRUE", "1"}},
		{"timestamptz", "'2026-03-01 12:00Z'", []string{"2026-03-01T12:00:00Z", "2026-03-01 12:00:00+00", "2026-03-01T13:00:00+01:00"}, []string{"2026-03-01 17:30:00", "2026-02-28T24:00:00-12"}},
		{"timestamp", "'2026-03-01 00:00'", []string{"2026-03-01T00:00:00Z", "2026-03-01 00:00:00", "2026-03-01"}, nil},
		{"date", "'infinity'", []string{"infinity"}, []string{"Infinity"}},
		{"numeric", "'NaN'", []string{"NaN"}, []string{"nan"}},
		{"inet", "'192.0.2.1'", []string{"192.0.2.1", "192.0.2.1/32"}, []string{"192.0.2.001"}},
		{"inet", "'2001:db8::1'", []string{"2001:db8::1", "2001:DB8:0::1/128"}, nil},
		{"mood", "'ok'", []string{"ok"}, nil},
		// Of these types nothing is known.
		{"interval", "'1 day'", []string{"1 day", "24:00", "P1D"}, nil},
		{"float8", "0.5", []string{"0.5", "5e-1"}, nil},
		{"macaddr", "'08:00:2b:01:02:03'", []string{"08-00-2B-01-02-03"}, nil},
	}
	const types = "create extension citext; create type mood as enum ('ok');"
	onMySQL := []spelling{
		{"int(5) zerofill", "7", []string{"7"}, []string{"00007", "7abc"}},
		{"varchar(9)", "'René'", []string{"René", "rene", "RENÉ"}, nil},
		{"decimal(5, 2)", "1.5", []string{"1.50", "1.5"}, nil},
		{"date", "'2026-03-01'", []string{"2026-03-01"}, []string{"2026-3-1"}},
		{"timestamp null", "'2026-03-01 12:00'", []string{"2026-03-01 12:00:00", "2026-03-01T12:00:00"}, nil},
		{"varbinary(9)", "'René'", []string{"René"}, nil},
		{"time", "'01:02'", []string{"01:02:00", "1:2:0"}, nil},
	}
	onSQLite := []spelling{
		{"integer", "7", []string{"7"}, []string{"007", "7.0"}},
		{"text collate nocase", "'Bob'", []string{"Bob", "bob"}, nil},
		{"double", "7", []string{"7", "7.0"}, nil},
		{"", "7", []string{"7", "07"}, nil},
		{"datetime", "'2026-03-01 12:00:00'", []string{"2026-03-01 12:00:00"}, nil},
	}
	follows := func(name string) (string, string) {
		return fmt.Sprintf("follow: true, query: 'select n from %s where k = $1'", name), ""
	}
	for name, c := range map[string]struct {
		open      func(testing.TB) *testenv.Database
		prelude   string
		spellings []spelling
		aggregate func(string) (string, string)
	}{
		"followed":           {testenv.Postgres, types, onPostgres, follows},
		"postgres":           {testenv.Postgres, types, onPostgres, byHand("$1")},
		"postgres by lookup": {testenv.Postgres, types, onPostgres, byLookup("$1")},
		"mysql":              {testenv.MySQL, "", onMySQL, byHand("?")},
		"mysql by lookup":    {testenv.MySQL, "", onMySQL, byLookup("?")},
		"sqlite":             {testenv.SQLite, "", onSQLite, byHand("$1")},
		"sqlite by lookup":   {testenv.SQLite, "", onSQLite, byLookup("$1")},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			requireKeptOrRefused(t, c.open(t), c.prelude, c.spellings, c.aggregate)
		})
	}
}

func TestARowThatGivesOnlyTheEndOfAKeyReachesItByTag(t *testing.T) {
	t.Parallel()
	s := newSite(t, testenv.Postgres(t), "create table rates (day date, rate int); insert into rates values ('2026-03-01', 1), ('2026-03-02', 1)", `
aggregates:
  a:
    key_pattern: '(?P<shop>\d+)/(?P<day>[\d-]+)'
    sql: {database: main, follow: true, result: value, args: ['{shop}', '{day}'], query: 'select $1 * rate from rates where day = $2'}`).install()
	s.start()
	read := func() []string {
		return []string{s.settled("a", "2/2026-03-01"), s.settled("a", "3/2026-03-01"), s.settled("a", "3/2026-03-02")}
	}
	s.wait()
	require.Equal(t, []string{"2", "3", "3"}, read())
	before := s.rebuilds()
	s.db.MustExec("update rates set rate = 10 where day = '2026-03-01'")
	require.Equal(t, []string{"20", "30", "3"}, read())
	require.Equal(t, before+2, s.rebuilds())
}
