// Package lookup runs the queries that find what a change reaches. They run after the
// change has committed, since inside a trigger they would miss what another transaction commits.
package lookup

import (
	"cmp"
	"context"
	"database/sql"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/database/sqltext"
)

const (
	// MostKeys bounds what one query may find. Past it, all keys are invalidated.
	MostKeys = 10_000
	// argsPerQuery copies of a lookup are joined by UNION ALL.
	argsPerQuery = 100
	timeout      = 3 * time.Second
	// A lookup that has timed out is not run for this long, so that it holds up no other.
	restAfterTimeout = 30 * time.Second
)

// Args are those of one run of a lookup. A nil one is NULL.
type Args = []*string

// A Finder runs lookups on the primaries of some databases.
type Finder struct {
	databases map[string]*database.DB

	mu      sync.Mutex
	resting map[string]time.Time // by query, until when
}

// NewFinder returns a Finder for the databases, by their names.
func NewFinder(databases map[string]*database.DB) *Finder {
	return &Finder{databases: databases, resting: map[string]time.Time{}}
}

// Find is an event.Finder.
func (f *Finder) Find(ctx context.Context, spec event.Target, texts [][]string) ([]event.Invalidation, error) {
	target, err := template.ParseTarget(spec)
	if err != nil {
		return nil, err
	}
	runs := make([]Args, len(texts))
	for i, run := range texts {
		for _, text := range run {
			runs[i] = append(runs[i], &text)
		}
	}
	return f.Run(ctx, target, runs)
}

func (f *Finder) databaseOf(spec *event.Lookup) (*database.DB, error) {
	db := f.databases[spec.Database]
	if db == nil {
		return nil, fmt.Errorf("there is no database %q", spec.Database)
	}
	return db, nil
}

// Run runs a target's lookup once for each of runs, many to a query.
func (f *Finder) Run(ctx context.Context, target template.Target, runs []Args) ([]event.Invalidation, error) {
	spec := target.Lookup.Spec.Lookup
	db, err := f.databaseOf(spec)
	if err != nil {
		return nil, err
	}
	once := spec.Query
	if db.Dialect == database.SQLite {
		if once, err = database.WithNumbers(ctx, db, sqltext.ParseSQLite(once)); err != nil {
			return nil, err
		}
	}
	return inChunks(target, runs, argsPerQuery, func(some []Args) ([]event.Invalidation, error) {
		query, args, err := repeat(db.Dialect, once, some)
		if err != nil {
			return nil, err
		}
		return f.query(ctx, db, target, spec.Query, statement{text: query, args: args})
	})
}

// Call is Run for a PostgreSQL query that takes all runs as one JSON array, and returns texts for the target.
func (f *Finder) Call(ctx context.Context, db *database.DB, query string, target template.Target, runs []Args) ([]event.Invalidation, error) {
	return inChunks(target, runs, 10*argsPerQuery, func(some []Args) ([]event.Invalidation, error) {
		list, _ := json.Marshal(some) //nolint:errchkjson // texts always encode
		return f.query(ctx, db, target, query, statement{text: query, args: []any{string(list)}})
	})
}

// Sift runs a PostgreSQL query that takes the runs and some candidates as two JSON arrays, and returns an aggregate's keys.
func (f *Finder) Sift(ctx context.Context, db *database.DB, query string, settings []database.Setting, aggregate string, runs []Args, candidates [][]string) ([]event.Invalidation, error) {
	rows, _ := json.Marshal(distinct(runs)) //nolint:errchkjson // texts always encode
	keys, _ := json.Marshal(candidates)     //nolint:errchkjson // likewise
	target := template.Target{Aggregate: aggregate, Key: template.Template{{Name: template.KeyName}}}
	return f.query(ctx, db, target, query, statement{query, []any{string(rows), string(keys)}, settings})
}

// A statement is a query with all that it takes to run it.
type statement struct {
	text     string
	args     []any
	settings []database.Setting // on PostgreSQL
}

// inChunks gathers what find returns for the distinct runs. Once that is all keys, it asks no more.
func inChunks(target template.Target, runs []Args, size int, find func([]Args) ([]event.Invalidation, error)) (found []event.Invalidation, err error) {
	for some := range slices.Chunk(distinct(runs), size) {
		more, err := find(some)
		if err != nil || slices.Contains(more, target.Everything()) {
			return more, err
		}
		found = append(found, more...)
	}
	return found, nil
}

func distinct(runs []Args) []Args {
	isSeen := map[string]bool{}
	return slices.DeleteFunc(slices.Clone(runs), func(run Args) bool {
		text, _ := json.Marshal(run) //nolint:errchkjson // texts always encode
		defer func() { isSeen[string(text)] = true }()
		return isSeen[string(text)]
	})
}

// repeat returns one query with the rows of all runs, up to one past MostKeys.
func repeat(dialect database.Dialect, query string, runs []Args) (repeated string, args []any, err error) {
	syntax := dialect.Syntax()
	tokens, copies := syntax.Tokens(syntax.Trim(query)), make([]string, len(runs))
	for i, run := range runs {
		before := len(args)
		if dialect == database.Postgres {
			for _, arg := range run {
				args = append(args, arg)
			}
		}
		text, highest := sqltext.Renumber(tokens, func(number int) string {
			if dialect == database.Postgres {
				return fmt.Sprint("$", before+number)
			}
			if number >= 1 && number <= len(run) {
				args = append(args, run[number-1])
			}
			return "?"
		})
		if highest != len(run) {
			return "", nil, fmt.Errorf("the query takes %d args, but %d are given", highest, len(run))
		}
		copies[i] = fmt.Sprintf("select * from (%s\n) as lookup%d", text, i)
	}
	return fmt.Sprintf("%s limit %d", strings.Join(copies, " union all "), MostKeys+1), args, nil
}

var errResting = fmt.Errorf("it took over %v, and rests for %v; does it lack an index?", timeout, restAfterTimeout)

// query tries twice, since a connection may have broken while it was idle.
func (f *Finder) query(ctx context.Context, db *database.DB, target template.Target, name string, query statement) (found []event.Invalidation, err error) {
	f.mu.Lock()
	maps.DeleteFunc(f.resting, func(_ string, until time.Time) bool { return time.Now().After(until) })
	_, isResting := f.resting[name]
	f.mu.Unlock()
	if isResting {
		return nil, errResting
	}

	limited, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	for range 2 {
		err = withKeyRows(limited, db, query, func(rows *sql.Rows) (err error) {
			found, err = invalidationsOf(db.Dialect, rows, target)
			return err
		})
		if err == nil {
			return found, nil
		}
	}
	if limited.Err() != nil && ctx.Err() == nil {
		f.mu.Lock()
		defer f.mu.Unlock()
		f.resting[name], err = time.Now().Add(restAfterTimeout), errResting
	}
	return nil, err
}

// withKeyRows is withRows for cells that become keys. SQLite's driver makes a time of any text
// in a column of dates, whatever its spelling. A plus before the column hides its type.
func withKeyRows(ctx context.Context, db *database.DB, query statement, read func(*sql.Rows) error) error {
	if db.Dialect != database.SQLite {
		return withRows(ctx, db, query, read)
	}
	source := " from (" + sqltext.SQLite.Trim(query.text) + "\n)"
	columns, err := database.ColumnNames(ctx, db, "select *"+source+" limit 0", query.args...)
	if err != nil {
		return err
	}
	for i, name := range columns {
		columns[i] = fmt.Sprintf("+%s as %[1]s", sqltext.Name(name))
	}
	query.text = "select " + strings.Join(columns, ", ") + source
	return withRows(ctx, db, query, read)
}

func withRows(ctx context.Context, db *database.DB, query statement, read func(*sql.Rows) error) error {
	var on database.Querier = db
	if db.Dialect == database.Postgres {
		tx, err := db.BeginTx(ctx, &sql.TxOptions{ReadOnly: true})
		if err != nil {
			return err
		}
		defer tx.Rollback() //nolint:errcheck // it has only read
		// A lookup does not know the key yet, so row security would hide the rows. This makes it an error instead.
		if _, err := tx.ExecContext(ctx, "set local row_security = off; "+database.Assignments(database.KeyStyles, "set local %s = '%s'", "; ")); err != nil {
			return err
		}
		for _, setting := range query.settings {
			if _, err := tx.ExecContext(ctx, "select set_config($1, $2, true)", setting.Name, setting.Value); err != nil {
				return err
			}
		}
		on = tx
	}
	rows, err := on.QueryContext(ctx, query.text, query.args...)
	if err != nil {
		return err
	}
	defer rows.Close()
	return cmp.Or(read(rows), rows.Err())
}
