package dashboard_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/testenv"
)

// runOutbox starts a daemon whose trigger is yet to be installed.
func (s *site) runOutbox(db *testenv.Database) (install func()) {
	db.MustExec("create table solves (contest int)")
	redis := testenv.StartRedis(s.t)
	placeholder := "?"
	if db.Dialect == database.Postgres {
		placeholder = "$1"
	}
	yaml := "databases: {main: '" + db.URL + `'}
aggregates: {board: {debounce: 0s, sql: {database: main, args: ['{key}'], query: 'select count(*) from solves where contest = ` + placeholder + `'}}}
outbox: [{database: main, triggers: [{table: solves, invalidate: [{aggregate: board, key: '{contest}'}]}]}]`
	install = func() {
		cmd := testenv.Command(s.t, redis.URL(), "install", "--owner-url", db.URL)
		require.NoError(s.t, os.WriteFile(filepath.Join(cmd.Dir, "settle.yaml"), []byte(yaml), 0o600))
		output, err := cmd.CombinedOutput()
		require.NoError(s.t, err, "%s", output)
	}
	install()
	db.MustExec("drop table solves")
	db.MustExec("create table solves (contest int)")
	testenv.StartDaemon(s.t, redis.URL(), yaml)
	s.open(redis.Client())
	return install
}

func TestAnOutboxShowsItsGapUntilThatIsMended(t *testing.T) {
	for name, open := range map[string]func(testing.TB) *testenv.Database{"MySQL": testenv.MySQL, "SQLite": testenv.SQLite} {
		t.Run(name, func(t *testing.T) {
			s, db := newSite(t), open(t)
			install := s.runOutbox(db)
			s.shows("#attention [href='#feeds']", "Outbox main can miss changes")
			s.shows("#feeds td", " gap")

			install()
			s.shows("#feeds td", "running")
			db.MustExec("insert into solves values (42)")
			s.inspect("42")
			s.shows("#inspection .state", "fresh")
			s.hides("#attention")
		})
	}
}

func TestTheLagOfAnOutboxIsUnknownWhileItsDatabaseIsDown(t *testing.T) {
	s, server := newSite(t), testenv.StartPostgres(t)
	s.runOutbox(server.NewDatabase(t))()
	s.shows("#feeds td", "running")
	server.Kill()
	s.shows("#feeds tr", "failingunknownunknown")
}
