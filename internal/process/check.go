package process

import (
	"context"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"time"

	"github.com/settle/settle/config"
	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/capture/install"
	"github.com/settle/settle/internal/capture/lookup"
	"github.com/settle/settle/internal/capture/relay"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/parts"
)

const checkTimeout = time.Minute

// A Report is what a check found.
type Report struct {
	Faults   []error
	Warnings []string
}

func (r *Report) fault(place string, err error) {
	if err != nil {
		r.Faults = append(r.Faults, fmt.Errorf("%s: %w", place, err))
	}
}

func (r *Report) warnf(format string, args ...any) {
	r.Warnings = append(r.Warnings, fmt.Sprintf(format, args...))
}

// A databaseCheck tries each thing that the daemon will need of one database.
type databaseCheck struct {
	Report
	file   *config.File
	spec   config.Database
	db     *database.DB
	finder *lookup.Finder
}

// CheckDatabase changes nothing in the database, and runs no aggregate's query.
func (p *Process) CheckDatabase(ctx context.Context, spec config.Database) Report {
	ctx, cancel := context.WithTimeout(ctx, checkTimeout)
	defer cancel()
	databases, err := parts.Open(p.File)
	if err != nil {
		return Report{Faults: []error{err}}
	}
	defer databases.Close()
	c := &databaseCheck{file: p.File, spec: spec, db: databases.Primaries[spec.Name], finder: databases.Finder}
	place := "databases." + spec.Name
	c.fault(place, c.connect(ctx))
	if len(c.Faults) > 0 {
		return c.Report
	}
	c.fault(place, c.checkServer(ctx))
	c.fault(place+".replica", c.checkReplica(ctx))
	for _, a := range p.File.Aggregates {
		if a.SQL != nil && a.SQL.Database == spec.Name {
			c.fault("aggregates."+a.Name+".sql", checkQuery(ctx, c.db, a.SQL))
		}
		if warm := a.Policy.WarmQuery; warm != nil && warm.Database == spec.Name {
			c.checkLookups(ctx, "aggregates."+a.Name+".warm", event.Target{Aggregate: a.Name, Lookup: &event.Lookup{Database: warm.Database, Query: warm.Query}})
		}
		c.checkLookups(ctx, "aggregates."+a.Name+".on_change", a.OnChange...)
	}
	for i, route := range p.File.Routes {
		c.checkLookups(ctx, fmt.Sprintf("routes[%d]", i), route.Invalidate...)
	}
	c.fault("outbox of "+spec.Name, c.checkOutbox(ctx))
	return c.Report
}

func (c *databaseCheck) connect(ctx context.Context) error {
	err := c.db.PingContext(ctx)
	if _, statErr := os.Stat(c.db.File); err != nil && c.db.File != "" && errors.Is(statErr, fs.ErrNotExist) {
		path, _ := filepath.Abs(c.db.File)
		return fmt.Errorf("the file %s does not exist; Settle creates none, unless the URL ends in ?mode=rwc", path)
	}
	return err
}

func (c *databaseCheck) checkLookups(ctx context.Context, place string, targets ...event.Target) {
	for _, spec := range targets {
		if target, err := template.ParseTarget(spec); err == nil && spec.Lookup != nil && spec.Lookup.Database == c.spec.Name {
			_, err = c.finder.Try(ctx, target)
			c.fault(place+": the query for keys of "+spec.Aggregate, err)
		}
	}
}

func (c *databaseCheck) checkOutbox(ctx context.Context) error {
	spec, hasOutbox, err := parts.OutboxSpec(c.file, c.spec.Name)
	if !hasOutbox || err != nil {
		return err
	}
	found, err := install.NewInspector(c.db, spec, c.finder).Inspect(ctx)
	if err != nil {
		return err
	}
	c.Warnings = append(c.Warnings, found.Warnings...)
	c.warnOfUnwatchedTables(ctx, spec)
	if err := found.Err(); err != nil {
		return err
	}
	return relay.TryTaking(ctx, c.db, found)
}

// warnOfUnwatchedTables takes it that where triggers serve some queries, the app invalidates none.
func (c *databaseCheck) warnOfUnwatchedTables(ctx context.Context, spec install.Spec) {
	for _, a := range c.file.Aggregates {
		if a.SQL == nil || a.SQL.Database != c.spec.Name || a.SQL.Follow {
			continue
		}
		mayLackFollow := len(spec.Followed) > 0 && a.Policy.Refresh == 0 && !isTarget(c.file, a.Name)
		if len(spec.Tables) == 0 && !mayLackFollow {
			continue
		}
		// If the database cannot tell, there is nothing to warn of.
		if tables, _ := install.Unwatched(ctx, c.db, spec.Tables, parts.FollowQuery(c.file, a)); len(tables) > 0 {
			c.warnf("aggregates.%s.sql reads %s, which no trigger watches for it", a.Name, strings.Join(tables, ", "))
		}
	}
}

// isTarget reports whether a route or an on_change names the aggregate.
func isTarget(file *config.File, aggregate string) bool {
	var targets []event.Target
	for _, a := range file.Aggregates {
		targets = append(targets, a.OnChange...)
	}
	for _, route := range file.Routes {
		targets = append(targets, route.Invalidate...)
	}
	return slices.ContainsFunc(targets, func(t event.Target) bool { return t.Aggregate == aggregate })
}
