package demo

import (
	"context"
	"database/sql"
	_ "embed" // for the schema
	"errors"
	"fmt"
	"net/url"
	"path/filepath"
	"sync"
	"time"

	_ "modernc.org/sqlite" // the contest's database

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
)

//go:embed sql/schema.sql
var schemaSQL string

var errOver = errors.New("the contest is over")

// A Contest is the app in the demo. All that it knows of Settle is in
// [Contest.Do]: it changes its database, and then says what that affects.
type Contest struct {
	db     *sql.DB
	client *client.Client
	tally  *tally

	mu   sync.Mutex // held from a change until its invalidations are accepted
	over bool
}

// openDatabase creates the contest's database in dir. WAL lets rebuilds read
// while players write, and nothing in it needs to survive a crash.
func openDatabase(ctx context.Context, dir string) (*sql.DB, error) {
	path := url.URL{Path: filepath.ToSlash(filepath.Join(dir, "contest.db"))}
	db, err := sql.Open("sqlite", "file:"+path.EscapedPath()+
		"?_pragma=busy_timeout(10000)&_pragma=journal_mode(wal)&_pragma=synchronous(off)&_pragma=foreign_keys(on)")
	if err != nil {
		return nil, err
	}
	db.SetMaxIdleConns(len(aggregates) + 1)
	if _, err := db.ExecContext(ctx, schemaSQL); err != nil {
		return nil, errors.Join(fmt.Errorf("creating the contest's database: %w", err), db.Close())
	}
	return db, nil
}

// Do carries out an action once for each name, which only some actions use.
// Its invalidations go in one round trip.
func (c *Contest) Do(ctx context.Context, action Action, names ...string) error {
	if err := ctx.Err(); err != nil {
		return err
	}
	// A change that is made must be told. An app that can crash between the two uses the outbox.
	ctx = context.WithoutCancel(ctx)

	c.mu.Lock()
	defer c.mu.Unlock()
	if c.over {
		return errOver
	}
	var news []string
	for _, name := range names {
		lines, err := c.change(ctx, action, name)
		if err != nil {
			return fmt.Errorf("%s: %w", action.reason, err)
		}
		news = append(news, lines...)
	}
	if len(news) == 0 {
		return nil
	}
	var invalidations []event.Invalidation
	for range news {
		for _, aggregate := range action.affects {
			invalidations = append(invalidations, event.Invalidation{Aggregate: aggregate, Reason: action.reason})
		}
	}
	if _, err := c.client.Emit(ctx, invalidations...); err != nil {
		return fmt.Errorf("%s: %w", action.reason, err)
	}
	c.tally.acted(action.reason, news, len(invalidations))
	return nil
}

func (c *Contest) change(ctx context.Context, action Action, name string) (news []string, err error) {
	rows, err := c.db.QueryContext(ctx, action.statement,
		sql.Named("name", name), sql.Named("now", time.Since(c.tally.started).Milliseconds()))
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	for rows.Next() {
		var line string
		if err := rows.Scan(&line); err != nil {
			return nil, err
		}
		news = append(news, line)
	}
	return news, rows.Err()
}

// end waits for the action under way, and refuses any more.
func (c *Contest) end() {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.over = true
}
