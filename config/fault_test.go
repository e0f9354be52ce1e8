package config_test

import (
	"fmt"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAllFaultsAreReportedTogetherWithTheirLines(t *testing.T) {
	_, err := parse(`databases:
  main: sqlite:app.db
aggregates:
  board:
    key_pattern: '(?P<contest>\d+)'
    debunce: 1s
    sql:
      database: mian
      query: select $1
      args: ["{contets}"]
    on_change: [{aggregate: report, all: true}]
  report:
    debounce: 300
    public: true
    http:
      url: http://app/{key}
      headers: {Authorization: "${SCHEME} ${MISSING}"}
    on_change: [{aggregate: board, all: true}]
  board: {}
`)
	require.EqualError(t, err, `settle.yaml:6: aggregates.board.debunce: unknown field; did you mean "debounce"?
settle.yaml:8: aggregates.board.sql.database: unknown database "mian"; did you mean "main"?
settle.yaml:10: aggregates.board.sql.args[0]: nothing fills {contets}; did you mean "contest"?
settle.yaml:11: aggregates.board.on_change: is a cycle, which would rebuild for ever: board -> report -> board
settle.yaml:13: aggregates.report.debounce: "300" has no unit; write 300ms
settle.yaml:14: aggregates.report.public: an aggregate that is public and has keys needs a key_pattern, or anyone could fill Redis with keys; add one such as '\d+'
settle.yaml:17: aggregates.report.http.headers.Authorization: ${SCHEME} is not set in the environment; nor is ${MISSING}
settle.yaml:19: aggregates.board: is given twice; the first is on line 4`)
}

func TestOneMistakeIsOneFaultThatNamesItsCause(t *testing.T) {
	const (
		keyed   = "aggregates:\n  a:\n    http: {url: 'http://app/{key}'}\n    "
		keyless = "aggregates:\n  a:\n    http: {url: 'http://app/'}\n    "
		sql     = "databases: {d: 'sqlite:x'}\naggregates:\n  a:\n    sql:\n      database: d\n      "
		http    = "aggregates:\n  a:\n    http:\n      url: http://app/\n      "
		route   = "routes:\n  - stream: s\n    "
	)
	for _, tc := range []struct{ source, want string }{
		{"- a", "1: the file: is a list"},
		{"Aggregates: {}", `1: Aggregates: unknown field; did you mean "aggregates"?`},
		{"\"\\e[2J\": 1", `1: "\x1b[2J": unknown field`},
		{"routes: []\n---\noutbox: []", "2: a second YAML document"},
		{"routes: []\n# caf\xe9", "2: not UTF-8"},
		{"aggregates:\n\ta: {}", "2: not valid YAML: found character that cannot start any token; indent with spaces"},
		{"```yaml\nroutes: []\n```", "remove the Markdown fence"},
		{"routes:\u00a0[]\noutbox: []", "on line 1, replace the no-break space"},
		{"databases:\n  main\u00a0: 'sqlite:a.db'", "the name has a no-break space (U+00A0) at one end"},
		{"databases: {main: 'sqlite:a.db'}\noutbox:\n- database: main\u00a0", "3: outbox[0].database: has a no-break space (U+00A0)"},
		{"databases: {main: 'sqlite:a.db'}\noutbox:\n- database: \u2060main", "has an invisible character (U+2060)"},
		{"databases: {main: ${DATABASE_URL}}", `put "${NAME}" in quotes`},
		{keyed + `key_pattern: "\d+"`, "put a pattern in single quotes"},
		{"databases: {main: 'oracle://u:hunter2@db'}", "1: databases.main: "},
		{"databases:\n  main: !env DATABASE_URL", "2: databases.main: has the tag !env"},
		{"databases:\n  main: $DATABASE_URL", "needs braces: ${DATABASE_URL}"},
		{keyed + "ttl: 1s\n   lazy: true", "check the indentation"},
		{keyless + "on_change: [{aggregate: b, key: '{key}'}]\n  b: {key_pattern: 'x', http: {url: 'http://app/{key}'}}", "{key} is always empty here"},
		{"aggregates: {a b: {http: {url: 'http://app/'}}}", "1: aggregates.a b: aggregate \"a b\": use only"},
		{"aggregates:\n  a:\n", "2: aggregates.a: has no handler"},
		{"aggregates: {a: {http: {url: 'app/${APP_TOKEN}'}}}", "1: aggregates.a.http.url: "},
		{keyed + "ttl: 7d", `4: aggregates.a.ttl: "7d" is not a duration`},
		{keyed + "ttl: -1s", "is negative"},
		{keyed + "ttl:", "4: aggregates.a.ttl: has no value"},
		{keyed + "ttl: ${APP_TOKEN}", `"${APP_TOKEN}" is not a duration`},
		{keyed + "ttl: ${ TTL }", "starts no variable"},
		{keyed + "timeout: 0s", "must be more than zero"},
		{keyed + "max_requested: 10,000", "is not a whole number"},
		{keyed + "max_size: 1,5MiB", "is not a size"},
		{keyed + "max_size: 1GiB", "512MiB"},
		{keyed + "lazy: maybe", "neither true nor false"},
		{keyed + "warm: true", "is a single value; write a list"},
		{keyed + "warm: [" + strings.Repeat("k", 513) + "]", "at most 512 bytes"},
		{keyed + "key_pattern: '('\n    warm: [x]", "4: aggregates.a.key_pattern: not a regular expression"},
		{keyed + "key_pattern: '\\d+'\n    warm: [1, x]", `5: aggregates.a.warm[1]: "x" does not fit`},
		{keyless + "key_pattern: '(?P<id>.*)'\n    on_change: [{aggregate: b, key: '{id}'}]", "nothing fills {id}"},
		{keyless + "warm: [1]", "never uses the key"},
		{keyed + "on_change: [{aggregate: a, all: true}]", "a -> a"},
		{keyed + "on_change: [{aggregate: b, key: {key}}]", `put it in quotes: "{key}"`},
		{keyed + "on_change: [{aggregate: b, key: x, all: true}]", "only one of key, prefix and all"},
		{keyed + "on_change: [{aggregate: b, key: '{id}'}]", "nothing fills {id}; use {key}"},
		{keyed + "on_change: [{aggregate: b, key: '{key'}]", "a { opens no name"},
		{keyed + "on_change:\n      - aggregate: b\n        key: “{key}”", "curly quotes"},
		{keyed + "key_pattern: '\\d+'\n" + route + "invalidate: [{aggregate: a}]", "7: routes[0].invalidate[0].key: is missing"},
		{sql + "result: row", "4: aggregates.a.sql.query: is missing"},
		{sql + "query: select 1\n      result: many", "is not one of rows, row, value, none"},
		{sql + "query: select 1\n    http: {url: 'http://app/'}", "has both sql and http"},
		{http + "absent: [200]", "from 201 to 599"},
		{http + `headers: {A: "x\ny"}`, "has a line break"},
		{http + "headers: {A: x, a: y}", "is given twice"},
		{route + "when: {a: b}", "2: routes[0].invalidate: is missing"},
		{route + "channel: c\n    invalidate: [{aggregate: a}]", "exactly one of stream and channel"},
		{route + "when: {a: []}\n    invalidate: [{aggregate: a}]", "no event would match"},
		{"routes:\n  - &r {stream: s, invalidate: [{aggregate: a}]}\n  - *r", "3: routes[1]: repeats the route on line 2"},
		{"databases: {d: 'sqlite:x'}\noutbox:\n  - database: d\n  - database: d", "4: outbox[1].database: already has an outbox"},
		{"databases: {d: 'sqlite:x'}\naggregates: {a: {sql: {database: d, follow: true, query: select 1}}}", "PostgreSQL"},
	} {
		t.Run(tc.want, func(t *testing.T) {
			_, err := parse(tc.source)
			require.ErrorContains(t, err, tc.want)
			require.Regexp(t, `^settle\.yaml:\d+: .*$`, err.Error())
			require.NotContains(t, err.Error(), "hunter2")
		})
	}
}

func TestATargetOutsideTheFileIsOnlyAWarning(t *testing.T) {
	require.Equal(t, []string{
		`settle.yaml:5: routes[0].invalidate[0].aggregate: "users" is not in this file; its events wait until another process handles it`,
		`settle.yaml:6: routes[0].invalidate[1].aggregate: "reprot" is not in this file; did you mean "report"?`,
		`settle.yaml:7: routes[0].invalidate[2].key: the handler of "report" never uses the key, so any but the empty key is rejected; leave key out`,
	}, mustParse(t, `aggregates: {report: {http: {url: "http://app/"}}}
routes:
  - stream: s
    invalidate:
      - {aggregate: users}
      - {aggregate: reprot}
      - {aggregate: report, key: "{id}"}
`).Warnings)
}

func TestWhatIsValidButSeldomMeantGetsAWarning(t *testing.T) {
	const a = `aggregates: {a: {http: {url: "http://app/"}}}`
	for source, want := range map[string]string{
		`{databases: {d: "sqlite:x"}, aggregates: {a: {sql: {database: d, query: "select '{key}'"}}}}`: "aggregates.a.sql.query: {key} is not filled in here",
		`aggregates: {a: {key_pattern: '/^\d+$/', http: {url: "http://app/{key}"}}}`:                   "begin and end with a slash",
		a + "\nroutes: [{channel: 'contest.*', invalidate: [{aggregate: a}]}]":                         "patterns are not matched",
	} {
		warnings := mustParse(t, source).Warnings
		require.Len(t, warnings, 1)
		require.Contains(t, warnings[0], want)
	}
}

func TestAnEmptyFileGetsAWarning(t *testing.T) {
	require.Len(t, mustParse(t, "# nothing yet\n").Warnings, 1)
	require.Empty(t, mustParse(t, "aggregates: {}").Warnings)
}

func TestTheSizeLimitIsExact(t *testing.T) {
	full := "#" + strings.Repeat("x", 1<<20-1)
	mustParse(t, full)
	_, err := parse(full + "x")
	require.EqualError(t, err, "settle.yaml: the file is over the limit of 1 MiB")
}

func TestAliasesCannotBlowAFileUp(t *testing.T) {
	bomb := func(first, next string) string {
		var b strings.Builder
		fmt.Fprintf(&b, "x-0: &a0 %s\n", first)
		for i := range 40 {
			fmt.Fprintf(&b, "x-%d: &a%[1]d "+next+"\n", i+1, i)
		}
		return b.String() + "aggregates: *a40"
	}
	for _, source := range []string{
		bomb("[x]", "[*a%[2]d, *a%[2]d, *a%[2]d]"),
		bomb("{}", "{<<: [*a%[2]d, *a%[2]d, *a%[2]d]}"),
		"aggregates: &a {<<: *a}",
	} {
		_, err := parse(source)
		require.ErrorContains(t, err, "with its aliases written out, the file is over the limit")
	}
}

func TestAFileFullOfFaultsGetsAShortReport(t *testing.T) {
	var b strings.Builder
	for i := range 20_000 {
		fmt.Fprintf(&b, "field%d: 1\n", i)
	}
	_, err := parse(b.String())
	require.Equal(t, 100, strings.Count(err.Error(), "\n"))
	require.ErrorContains(t, err, "stopped after the first 100")
}

func TestAnInvisibleCharacterInANameIsItsOnlyFault(t *testing.T) {
	_, err := parse("databases:\n  main\u00a0: 'sqlite:a.db'\noutbox: [{database: main}]")
	require.ErrorContains(t, err, "no-break space")
	require.NotContains(t, err.Error(), "unknown database")
}
