// Package config reads the daemon's settings: the environment, with [ParseEnv],
// and settle.yaml, with [Load]. Both give plain data, connect to nothing, and
// report all their faults at once:
//
//	settle.yaml:12: aggregates.report.debounce: "300" has no unit; write 300ms
//
// A ${NAME} in the file is replaced after the YAML is parsed, so a variable's
// value is always text: never YAML, never a {name} template, and never part of
// an error.
package config

import (
	"time"

	"github.com/settle/settle/event"
)

// A File is a valid settle.yaml. Its lists keep the file's order.
type File struct {
	Databases  []Database
	Aggregates []Aggregate
	Routes     []Route
	Outboxes   []Outbox

	// Warnings are about what is valid but may be a mistake, such as a target
	// whose aggregate is not in the file. They have the form of the faults.
	Warnings []string
}

// A Database is an entry of "databases".
type Database struct {
	Name           string
	URL            Secret
	MaxConnections int    // 0 for the default
	Replica        Secret // a URL, on which rebuilds run; empty for none
	FromLog        bool   // "changes" is log, and not triggers
	// Followed code may read all the tables on the search path, or these.
	AllTables bool
	Tables    []string
}

// An Aggregate is an entry of "aggregates". Exactly one of SQL and HTTP is set, unless it [Aggregate.IsInGo].
type Aggregate struct {
	Name       string
	SQL        *SQL
	HTTP       *HTTP
	Code       *Code // set if its endpoint, or its handler in Go, is followed
	KeyPattern string
	OnChange   []event.Target
	Policy     Policy

	// NoKey is true if the handler never uses the key, so that the aggregate has
	// only the empty one.
	NoKey bool
	// Revision is a hash of what the handler computes: its query, args and
	// result, or its method and URL. In args and URLs a ${NAME} counts by its name.
	Revision string
	// Variant is a like hash of what else bears on the results: the name of its
	// database, or its headers and absent statuses.
	Variant string
	// Origin is a like hash of what variables may bring: its args and settings, or
	// its request less what says who asks. It is empty for a handler with no result.
	Origin string
}

// Code says that an aggregate is followed by the statements that its code reports.
type Code struct {
	Database string   // the name of a [Database]
	Accept   []string // as in [SQL]
}

// IsInGo reports whether the file leaves the handler to a program, which gives it to daemon.Daemon's Follow.
func (a Aggregate) IsInGo() bool { return a.Code != nil && a.HTTP == nil }

// HasNoResult reports whether the handler is run only for what it does.
func (a Aggregate) HasNoResult() bool {
	return a.SQL != nil && a.SQL.Result == "none" || a.HTTP != nil && a.HTTP.NoResult
}

// A Policy says when to rebuild. A nil or zero field stands for the default.
type Policy struct {
	Debounce     *time.Duration
	MaxWait      *time.Duration
	TTL          *time.Duration
	AbsentTTL    *time.Duration
	MaxLag       time.Duration
	Cooldown     time.Duration
	Timeout      time.Duration
	Refresh      time.Duration
	DormantAfter time.Duration
	Leading      bool
	Lazy         bool
	Public       bool
	Concurrency  int
	MaxRequested int
	MaxAttempts  int
	FairBy       string // a template
	MaxSize      int    // in bytes
	Warm         []string
	WarmQuery    *WarmQuery
	Tags         bool
	TagTemplates []string
	Audit        time.Duration
}

// A WarmQuery selects the keys to build at the start.
type WarmQuery struct {
	Database string // the name of a [Database]
	Query    string
}

// SQL is a handler that runs a query.
type SQL struct {
	Database  string // the name of a [Database]
	Query     string
	Args      []Secret // templates
	Result    string   // rows, row, value or none
	JSON      []string // text columns to embed as JSON
	Follow    bool
	Accept    []string          // functions and tables that Follow may leave out
	Settings  map[string]Secret // templates
	Tags      string            // a column
	BatchKey  string            // a column
	BatchSize int               // 0 for no batch
}

// HTTP is a handler that calls an endpoint.
type HTTP struct {
	URL       Secret // a template
	Method    string
	Headers   map[string]Secret
	Absent    []int  // nil for the default
	Body      Secret // a template
	NoResult  bool
	BatchSize int // 0 for no batch
}

// A Route is an entry of "routes". Exactly one of Stream and Channel is set.
type Route struct {
	Name       string // of its consumer group; optional
	Stream     string
	Channel    string
	When       map[string][]string
	Invalidate []event.Target
}

// An Outbox is an entry of "outbox". A database on which a query is followed has one anyway.
type Outbox struct {
	Database string // the name of a [Database]
	Triggers []Trigger
	// IsImplied says that the file does not list it, and only follows a query on its database.
	IsImplied bool
}

// A Trigger turns changes to a table's rows into invalidations.
type Trigger struct {
	Table      string
	Columns    []string
	Invalidate []event.Target
}
