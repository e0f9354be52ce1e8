package config_test

import (
	"fmt"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"
	"golang.org/x/text/encoding/unicode"

	"github.com/settle/settle/config"
	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/template"
)

var environ = []string{"DATABASE_URL=postgres://app:hunter2@db/app", "APP_TOKEN=hunter2"}

func parse(source string, env ...string) (*config.File, error) {
	return config.Parse("settle.yaml", strings.NewReader(source), append(env, environ...))
}

func mustParse(t *testing.T, source string, env ...string) *config.File {
	t.Helper()
	file, err := parse(source, env...)
	require.NoError(t, err)
	return file
}

func everyField(t testing.TB) string {
	t.Helper()
	source, err := os.ReadFile("testdata/every-field.yaml")
	require.NoError(t, err)
	return string(source)
}

func TestEveryFieldIsRead(t *testing.T) {
	file, err := config.Load("testdata/every-field.yaml", environ)
	require.NoError(t, err)
	require.Equal(t, &config.File{
		Databases: []config.Database{
			{Name: "main", URL: "postgres://app:hunter2@db/app"},
			{Name: "hot", URL: "postgres://db.example/hot", FromLog: true},
			{Name: "local", URL: "sqlite:local.db", MaxConnections: 2},
		},
		Aggregates: []config.Aggregate{{
			Name:       "leaderboard",
			KeyPattern: `(?P<contest>\d+)`,
			SQL: &config.SQL{
				Database: "main", Query: "select name, extra from solves where contest_id = $1",
				Args: []config.Secret{"{contest}"}, Result: "row", JSON: []string{"extra"},
			},
			OnChange: []event.Target{{Aggregate: "report", Key: "{key}"}},
			Policy: config.Policy{
				Debounce: new(time.Duration(0)), MaxWait: new(5 * time.Second), TTL: new(time.Duration(0)),
				Cooldown: time.Second, Timeout: 90 * time.Second, Refresh: 10 * time.Minute,
				Leading: true, Lazy: true, Public: true,
				FairBy: "{contest}", AbsentTTL: new(10 * time.Second), Concurrency: 4, MaxAttempts: 5, MaxRequested: 500, MaxSize: 512 << 10, Warm: []string{"1", "2"},
			},
			Revision: "9171caebe90eb8c9", // pinned: a release that changed any of these would rebuild every key
			Variant:  "ad29886a15a98a5b",
			Origin:   "c293ff7eb61b9850",
		}, {
			Name: "report",
			HTTP: &config.HTTP{
				URL: "http://app.internal/reports/{key}", Method: "POST",
				Headers: map[string]config.Secret{"Authorization": "Bearer hunter2"}, Absent: []int{404},
			},
			Revision: "810b366b5090b28a",
			Variant:  "0aa62160e4c95ef8",
			Origin:   "f7ceb018bb564545",
		}},
		Routes: []config.Route{{
			Name: "solves", Stream: "scoreboard.events",
			When:       map[string][]string{"reason": {"solve", "user_banned"}, "region": {"eu"}},
			Invalidate: []event.Target{{Aggregate: "leaderboard", Key: "{contest.id}"}},
		}, {
			Channel: "renames", When: map[string][]string{},
			Invalidate: []event.Target{{Aggregate: "report", Prefix: "{team}:"}},
		}},
		Outboxes: []config.Outbox{{Database: "main", Triggers: []config.Trigger{{
			Table: "solves", Columns: []string{"contest_id", "points"},
			Invalidate: []event.Target{{Aggregate: "leaderboard", All: true}},
		}}}},
	}, file)
}

func TestHowAFileIsSavedDoesNotMatter(t *testing.T) {
	clean := everyField(t) + "x-end: |\n  two\n  lines\n"
	crlf := strings.ReplaceAll(clean, "\n", "\r\n")
	utf16, err := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(crlf)
	require.NoError(t, err)
	for name, source := range map[string]string{
		"CRLF":             crlf,
		"BOM":              "\uFEFF" + crlf,
		"UTF-16":           utf16,
		"blank lines":      strings.ReplaceAll(clean, "\n", "  \n\n"),
		"document markers": "---\n" + clean + "---\n",
		"letter case":      strings.NewReplacer("POST", "post", "result: row", "result: Row", "lazy: true", "lazy: Yes").Replace(clean),
		"quoted numbers":   strings.NewReplacer("concurrency: 4", `concurrency: "4"`, "[404]", `["404"]`).Replace(clean),
	} {
		t.Run(name, func(t *testing.T) { require.Equal(t, mustParse(t, clean), mustParse(t, source)) })
	}
}

func TestNumbersAsKeysKeepTheirSpelling(t *testing.T) {
	a := mustParse(t, `
aggregates:
  2026:
    http: {url: "http://app/{key}"}
    warm: [007, 1.10, 0x1F, 1e3, 12345678901234567890123, 2026-12-25, true]
`).Aggregates[0]
	require.Equal(t, "2026", a.Name)
	require.Equal(t, []string{"007", "1.10", "0x1F", "1e3", "12345678901234567890123", "2026-12-25", "true"}, a.Policy.Warm)
}

func TestOwnFieldsWinOverMergedOnesAndEarlierMergesOverLater(t *testing.T) {
	file := mustParse(t, `
x-slow: &slow {cooldown: 1m, timeout: 1m}
x-base: &base {cooldown: 1s, timeout: 1s, refresh: 1h, http: &app {url: "http://app/"}}
aggregates:
  a:
    timeout: 5s
    <<: [*slow, *base]
  b: {http: *app}
`)
	require.Equal(t, config.Policy{Cooldown: time.Minute, Timeout: 5 * time.Second, Refresh: time.Hour}, file.Aggregates[0].Policy)
	require.Equal(t, file.Aggregates[0].HTTP, file.Aggregates[1].HTTP)
}

func TestAVariableIsNeitherYAMLNorATemplateNorAnotherVariable(t *testing.T) {
	const value = "a: [b\n#c {key} }{ ${APP_TOKEN} $1"
	a := mustParse(t, `
databases: {main: "${DATABASE_URL}"}
aggregates:
  a:
    debounce: ${PAUSE:-2s}
    sql:
      database: main
      query: select $1, $${"a":1}$$, '$${HOME}', ${ODD}
      args:
        - ${ODD}
`, "ODD="+value).Aggregates[0]
	require.Equal(t, `select $1, $${"a":1}$$, '${HOME}', `+value, a.SQL.Query)
	arg, err := template.Parse(string(a.SQL.Args[0]))
	require.NoError(t, err)
	require.Equal(t, template.Template{{Text: value}}, arg)
	require.True(t, a.NoKey)
	require.Equal(t, 2*time.Second, *a.Policy.Debounce)
}

func TestRevisionFollowsTheDefinitionAndNotItsSecrets(t *testing.T) {
	const source = `
databases: {main: "sqlite:a.db"}
aggregates:
  a: {sql: {database: main, query: "select $1, $2", args: ["{key}", "${S}"]}, debounce: 1s}
  b: {http: {url: "http://app/v1/{key}?token=${S}", headers: {X-Token: one}}}
`
	revisions := func(secret string, edits ...string) [2]string {
		all := mustParse(t, strings.NewReplacer(edits...).Replace(source), "S="+secret).Aggregates
		return [2]string{all[0].Revision, all[1].Revision}
	}
	first := revisions("old")
	require.Equal(t, first, revisions("new", "one", "two", "1s", "2s", "a.db", "b.db", "args:", "result: rows, args:"))
	for _, edit := range [][]string{
		{"select", "select 1,"}, {`"{key}"`, `"x{key}"`}, {"args:", "result: row, args:"}, {"args:", "json: [c], args:"},
		{"v1", "v2"}, {"headers:", "method: POST, headers:"},
	} {
		require.NotEqual(t, first, revisions("old", edit...), edit)
	}
}

func TestVariantFollowsHeadersAndAbsentButNotTheirSecrets(t *testing.T) {
	variant := func(secret, fields string) string {
		return mustParse(t, `aggregates: {a: {http: {url: "http://app/{key}", `+fields+`}}}`, "S="+secret).Aggregates[0].Variant
	}
	first := variant("old", `headers: {A: "${S}", B: en}`)
	require.Equal(t, first, variant("new", `headers: {b: en, a: "${S}"}`))
	require.NotEqual(t, first, variant("old", `headers: {A: "${S}", B: de}`))
	require.NotEqual(t, first, variant("old", `headers: {A: "${S}", B: en}, absent: []`))
}

func TestAnEmptyPrefixMeansAll(t *testing.T) {
	route := mustParse(t, `routes: [{stream: s, invalidate: [{aggregate: a, prefix: ""}]}]`).Routes[0]
	require.Equal(t, []event.Target{{Aggregate: "a", All: true}}, route.Invalidate)
}

func TestPrintingSettingsShowsNoSecret(t *testing.T) {
	file := mustParse(t, everyField(t))
	env, err := config.ParseEnv([]string{"SETTLE_REDIS_URL=redis://:hunter2@r", "SETTLE_TOKEN=hunter2", "SETTLE_GRANT_SECRET=hunter2"})
	require.NoError(t, err)
	for _, verb := range []string{"%v", "%+v", "%#v"} {
		require.NotContains(t, fmt.Sprintf(verb, []any{env, *file, *file.Aggregates[1].HTTP}), "hunter2")
	}
}

func FuzzParse(f *testing.F) {
	f.Add(everyField(f))
	f.Add("x-a: &a {<<: *a}\naggregates: {? [a] : b, <<: [1]}")
	f.Fuzz(func(t *testing.T, source string) {
		file, err := parse(source)
		if err != nil {
			for line := range strings.SplitSeq(err.Error(), "\n") {
				require.Regexp(t, `^settle\.yaml:`, line)
			}
			return
		}
		for _, a := range file.Aggregates {
			require.NotEqual(t, a.SQL == nil, a.HTTP == nil)
		}
	})
}
