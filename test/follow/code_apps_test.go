package follow_test

import (
	"bufio"
	"context"
	"database/sql"
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"github.com/jackc/pgx/v5"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/config"
	"github.com/settle/settle/daemon"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker"
)

// Each app has one page: a team's name and members and, if it is private, their badges.
const teams = `create table team (id int primary key, name text not null, private bool not null);
	create table member (id serial primary key, team_id int references team on delete set null, name text not null);
	create table badge (id serial primary key, member_id int not null references member on delete cascade, name text not null);
	create index on member (team_id); create index on badge (member_id);
	insert into team select i, 't' || i, i % 3 = 0 from generate_series(1, 10) i;
	insert into member (team_id, name) select 1 + i % 10, 'm' || i from generate_series(1, 30) i;
	insert into badge (member_id, name) select 1 + i % 30, 'b' || i from generate_series(1, 40) i`

type page struct {
	Name    string   `json:"name"`
	Members []string `json:"members"`
	Badges  []string `json:"badges"`
}

// withTables takes the start of a settle.yaml.
func withTables(databases string) string {
	return strings.NewReplacer("main: '$DB'", "main: {url: '$DB', tables: all}", "changes: log", "changes: log, tables: all").Replace(databases)
}

func endpointYAML(url string, policies ...string) string {
	return "aggregates: {team: {" + strings.Join(append(policies, "debounce: 0s"), ", ") + ", http: {url: '" + url + "/{key}', follow: main}}}"
}

const inGoYAML = "aggregates: {team: {debounce: 0s, code: {follow: main}}}"

func (s *site) launch(cmd *exec.Cmd) {
	cmd.Env, cmd.Stderr = append(cmd.Environ(), "DATABASE_URL="+s.db.URL), s.Output()
	require.NoError(s, cmd.Start())
	s.Cleanup(func() { _ = cmd.Wait() })
}

// serve starts an app that prints its port.
func (s *site) serve(cmd *exec.Cmd) (url string) {
	stdout, err := cmd.StdoutPipe()
	require.NoError(s, err)
	s.launch(cmd)
	port, err := bufio.NewReader(stdout).ReadString('\n')
	require.NoError(s, err)
	return "http://127.0.0.1:" + strings.TrimSpace(port)
}

func (s *site) serveORM(orm string) (url string) {
	if strings.HasPrefix(orm, "django") || strings.HasPrefix(orm, "sqlalchemy") {
		cmd := exec.CommandContext(s.Context(), testenv.Tool(s, "python"), "-B", "testdata/python/app.py", orm)
		cmd.Env = append(os.Environ(), "PYTHONPATH=../../python")
		return s.serve(cmd)
	}
	tool := "node-orms"
	if strings.HasPrefix(orm, "prisma") {
		tool = "node-prisma"
	}
	return s.serve(testenv.NodeApp(s, tool, "testdata/node/app.mjs", orm))
}

// embed runs the site's file in this process, with the handler that build returns.
func (s *site) embed(build func(d *daemon.Daemon) handlers.Handler) {
	file, err := config.Parse("settle.yaml", strings.NewReader(s.yaml), nil)
	require.NoError(s, err)
	d, err := daemon.New(s.redis.Client(), file, worker.Options{})
	require.NoError(s, err)
	require.NoError(s, d.Follow("team", build(d)))
	stopped := make(chan error)
	go func() { stopped <- d.Run(s.Context()) }()
	s.Cleanup(func() { require.NoError(s, <-stopped) })
	testenv.Until(s, "the daemon is ready", func() bool { return d.Ready() == nil })
}

func loadWithSQL(ctx context.Context, db database.Querier, id string) (p page, err error) {
	var isPrivate bool
	err = db.QueryRowContext(ctx, "select name, private from team where id = $1", id).Scan(&p.Name, &isPrivate)
	if errors.Is(err, sql.ErrNoRows) {
		return p, handlers.ErrAbsent
	}
	members, membersErr := database.Column[string](ctx, db, "select name from member where team_id = $1 order by id", id)
	p.Members, p.Badges = append([]string{}, members...), []string{}
	if err = errors.Join(err, membersErr); err == nil && isPrivate {
		var badges []string
		badges, err = database.Column[string](ctx, db, `select b.name from badge b join member m on m.id = member_id where team_id = $1 order by b.name collate "C"`, id)
		p.Badges = append(p.Badges, badges...)
	}
	return p, err
}

func (s *site) sqlHandler(d *daemon.Daemon) handlers.Handler {
	db, err := d.DB("main")
	require.NoError(s, err)
	return handlers.JSON(func(ctx context.Context, req handlers.Request) (page, error) {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return page{}, err
		}
		defer tx.Rollback() //nolint:errcheck // it has only read
		return loadWithSQL(ctx, tx, req.Key)
	})
}

func (s *site) pgxHandler(d *daemon.Daemon) handlers.Handler {
	pool, err := d.Pool("main")
	require.NoError(s, err)
	return handlers.JSON(func(ctx context.Context, req handlers.Request) (p page, err error) {
		var (
			batch     pgx.Batch
			isPrivate bool
			ids       []int32
		)
		batch.Queue("select name, private from team where id = $1", req.Key).QueryRow(func(row pgx.Row) error { return row.Scan(&p.Name, &isPrivate) })
		batch.Queue("select coalesce(array_agg(id), '{}'), coalesce(array_agg(name order by id), '{}') from member where team_id = @team", pgx.NamedArgs{"team": req.Key}).
			QueryRow(func(row pgx.Row) error { return row.Scan(&ids, &p.Members) })
		if err = pool.SendBatch(ctx, &batch).Close(); errors.Is(err, pgx.ErrNoRows) {
			return p, handlers.ErrAbsent
		}
		if p.Badges = []string{}; err == nil && isPrivate {
			err = pool.QueryRow(ctx, "select array(select name from badge where member_id = any($1))", ids).Scan(&p.Badges)
		}
		slices.Sort(p.Badges)
		return p, err
	})
}

func (s *site) startGORM() {
	dir := s.TempDir()
	output, err := exec.CommandContext(s.Context(), "go", "build", "-C", "../../bench", "-o", dir, "./gormapp").CombinedOutput()
	require.NoError(s, err, "%s", output)
	require.NoError(s, os.WriteFile(filepath.Join(dir, "settle.yaml"), []byte(s.yaml), 0o600))
	s.launch(exec.CommandContext(s.Context(), filepath.Join(dir, "gormapp"), filepath.Join(dir, "settle.yaml"), s.redis.URL()))
	testenv.Until(s, "the app's worker runs", func() bool { return len(s.status().Workers) > 0 })
}

// followTeams has the named app's page followed.
func followTeams(tb testing.TB, db *testenv.Database, databases, app string) *site {
	s := newSite(tb, db, teams, withTables(databases))
	if !slices.Contains([]string{"database/sql", "pgx", "gorm"}, app) {
		s.yaml += endpointYAML(s.serveORM(app) + "/recorded")
		s.install().start()
		return s
	}
	s.yaml += inGoYAML
	switch s.install(); app {
	case "database/sql":
		s.embed(s.sqlHandler)
	case "pgx":
		s.embed(s.pgxHandler)
	default:
		s.startGORM()
	}
	return s
}
