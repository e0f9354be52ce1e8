package follow_test

import (
	"bytes"
	"cmp"
	"context"
	"fmt"
	"os"
	"path/filepath"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/ops"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/testenv"
)

// A site is a database, a Redis and a settle.yaml, in which $DB is the database.
type site struct {
	testing.TB
	db     *testenv.Database
	redis  *testenv.Redis
	client *client.Client
	yaml   string
	binary string
}

func newSite(t testing.TB, db *testenv.Database, schema, yaml string) *site {
	t.Helper()
	db.MustRun(schema)
	redis := testenv.StartRedis(t)
	if !strings.Contains(yaml, "databases:") {
		yaml = "databases: {main: '$DB'}\n" + yaml
	}
	return &site{TB: t, db: db, redis: redis, binary: testenv.Binary(t), client: client.New(redis.Client()), yaml: strings.ReplaceAll(yaml, "$DB", db.URL)}
}

// settle runs a command.
func (s *site) settle(args ...string) (stdout, stderr string, err error) {
	s.Helper()
	cmd := testenv.CommandOf(s, s.binary, s.redis.URL(), args...)
	require.NoError(s, os.WriteFile(filepath.Join(cmd.Dir, "settle.yaml"), []byte(s.yaml), 0o600))
	var out, diagnostics strings.Builder
	cmd.Stdout, cmd.Stderr = &out, &diagnostics
	err = cmd.Run()
	return out.String(), diagnostics.String(), err
}

func (s *site) install() *site {
	s.Helper()
	s.mustSettle("install", "--owner-url", s.db.URL)
	return s
}

func (s *site) start() *testenv.Daemon {
	s.Helper()
	daemon := testenv.NewDaemon(s, s.redis.URL(), s.yaml)
	daemon.Binary = s.binary
	daemon.Start()
	daemon.AwaitReady()
	return daemon
}

func (s *site) patience() context.Context {
	ctx, cancel := context.WithTimeout(s.Context(), testenv.Patience)
	s.Cleanup(cancel)
	return ctx
}

func (s *site) wait() {
	s.Helper()
	require.NoError(s, s.client.Wait(s.patience()))
}

func (s *site) read(aggregate, key string, opts ...client.GetOption) string {
	s.Helper()
	value, err := s.client.Get(s.patience(), aggregate, key, opts...)
	require.NoError(s, err)
	return string(value.Data)
}

func (s *site) settled(aggregate, key string) string {
	s.Helper()
	return s.read(aggregate, key, client.Settled())
}

func (s *site) status() ops.Status {
	s.Helper()
	status, err := ops.New(store.New(s.client.Redis(), "")).Status(s.Context())
	require.NoError(s, err)
	return status
}

func (s *site) rebuilds() (total int64) {
	for _, a := range s.status().Aggregates {
		total += a.RebuildsTotal
	}
	return total
}

func hasTwoParts(query string) bool { return strings.Contains(query, "$2") }

// followed returns a settle.yaml that follows each query, by its name.
func followed(queries map[string]string) string {
	var yaml strings.Builder
	for name, query := range queries {
		pattern, args := "", "['{key}']"
		if hasTwoParts(query) {
			pattern, args = `key_pattern: '(?P<k>\d)/(?P<m>\d)', `, "['{k}', '{m}']"
		}
		fmt.Fprintf(&yaml, "  %s: {debounce: 20ms, %ssql: {database: main, follow: true, args: %s, query: %q}}\n", name, pattern, args, query)
	}
	return "aggregates:\n" + yaml.String()
}

// compare reads keys 1 to n of each aggregate, as stored and from its query.
func (s *site) compare(queries map[string]string, n func(aggregate string) int) (values map[client.Ref]string, stale []string) {
	s.Helper()
	var refs []client.Ref
	for name := range queries {
		for key := range n(name) {
			ends := []string{""}
			if hasTwoParts(queries[name]) {
				ends = []string{"/2", "/5"}
			}
			for _, end := range ends {
				refs = append(refs, client.Ref{Aggregate: name, Key: strconv.Itoa(key+1) + end})
			}
		}
	}
	results, err := s.client.GetMany(s.patience(), refs)
	require.NoError(s, err)
	values = map[client.Ref]string{}
	for _, stored := range results {
		query, err := handlers.SQL(s.db.DB.DB, handlers.Query{Text: queries[stored.Aggregate], Args: strings.Split(stored.Key, "/")})
		require.NoError(s, cmp.Or(stored.Err, err))
		direct, err := query.Rebuild(s.Context(), handlers.Request{Key: stored.Key})
		require.NoError(s, err)
		if values[stored.Ref] = string(direct.Data); !bytes.Equal(direct.Data, stored.Value.Data) {
			stale = append(stale, fmt.Sprintf("%s/%s is %s, not %s: %s", stored.Aggregate, stored.Key, stored.Value.Data, direct.Data, queries[stored.Aggregate]))
		}
	}
	return values, stale
}
