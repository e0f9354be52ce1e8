package reads

import (
	"context"
	"crypto/sha256"
	"database/sql"
	"encoding/base64"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/settle/settle/internal/base/text"
	"github.com/settle/settle/internal/capture/follow"
)

// MostForms bounds those of one aggregate. A value that needs one more is unproved.
const MostForms = 1000

// A Form is what is known of all statements that differ only in their arguments.
type Form struct {
	Text string `json:"text"`
	follow.Reading
	// Watch is a digest of what was reported of its tables when it was derived.
	Watch string `json:"watch"`
	// KeptUntil is set for slow code, which may store its first value only after retries.
	KeptUntil time.Time `json:"kept_until,omitzero"`
}

// A Site is where an aggregate's code reads, and what the relay hears of that.
type Site struct {
	Database  string
	Reported  map[follow.Table][]string // the columns of each watched table
	Accept    []string
	Refreshes bool
}

// digest is long enough that two things which share one, at the cost of a rebuild or of a wrong form, cannot be found.
func digest(parts ...any) string {
	encoded, _ := json.Marshal(parts) //nolint:errchkjson // texts always encode
	sum := sha256.Sum256(encoded)
	return base64.RawURLEncoding.EncodeToString(sum[:12])
}

// IDOf returns that of a statement's form.
func (site Site) IDOf(s *Statement) string {
	return digest(s.Text, s.clockArgs, s.refusal, s.read.Database, s.read.SearchPath, site.Accept)
}

func (site Site) watchOf(tables []follow.Table) string {
	var parts []any
	for _, table := range tables {
		columns, isWatched := site.Reported[table]
		parts = append(parts, isWatched, strings.Join(columns, "\x00"))
	}
	return digest(parts...)
}

// StandIn returns a Statement for a value whose own are not known. With no refusal, it reads every watched table.
func (site Site) StandIn(what, refusal string) *Statement {
	if refusal == "" {
		what = fmt.Sprintf("%s; any of the tables %.6s", what, digest(site.tables()))
	}
	return &Statement{Text: "(" + what + ")", refusal: refusal, read: new(Read)}
}

func (site Site) tables() []follow.Table {
	return slices.SortedFunc(maps.Keys(site.Reported), func(a, b follow.Table) int { return strings.Compare(a.Quoted(), b.Quoted()) })
}

// driversCatalogue is what drivers read when they open a connection, which may be during a recording.
var driversCatalogue = []string{"pg_catalog.pg_type", "pg_catalog.pg_range", "pg_catalog.pg_namespace"}

// Derive asks PostgreSQL what a statement reads, and never runs it. An error means that it could not tell.
func (site Site) Derive(ctx context.Context, db *sql.DB, s *Statement) (f *Form, err error) {
	const longestText = 2000
	f = &Form{Text: text.Cut(s.Text, longestText)}
	switch {
	case s.refusal != "":
		f.Refusals = []string{s.refusal}
	case s.read.Database != "" && s.read.Database != site.Database:
		f.Refusals = []string{fmt.Sprintf("it ran on the database %.63q, and Settle follows %q", s.read.Database, site.Database)}
	case s.asRun == nil:
		f.Tables = site.tables()
		f.Version, err = f.Version.Now(ctx, db)
		for _, table := range f.Tables {
			f.Untied = append(f.Untied, follow.Untied{Table: table, Why: "its statements are not known"})
		}
	default:
		f.Reading, err = site.readingOf(ctx, db, s)
	}
	for _, table := range f.Tables {
		if _, isWatched := site.Reported[table]; !isWatched {
			f.Refusals = append(f.Refusals, fmt.Sprintf("it reads %s, which is not watched; run `settle install`, once the database's tables is all or lists it", table))
		}
	}
	f.Watch = site.watchOf(f.Tables)
	return f, err
}

func (site Site) readingOf(ctx context.Context, db *sql.DB, s *Statement) (follow.Reading, error) {
	derive := func(ws words) (follow.Reading, error) {
		return follow.DeriveReading(ctx, db, follow.Statement{
			Text: ws.String(), Args: ws.placeholders(), ClockArgs: s.clockArgs,
			SearchPath: s.read.SearchPath, Accept: slices.Concat(site.Accept, driversCatalogue), Reported: site.Reported,
		})
	}
	reading, err := derive(s.folded)
	if faultOf(err) == "" {
		return reading, err
	}

	// A parameter will not do everywhere, as in an expression that is also grouped by. The tables then are all that is sure.
	schema, err := follow.Version{}.Now(ctx, db)
	if err != nil {
		return reading, err
	}
	reading, err = derive(s.asRun)
	fault := faultOf(err)
	if fault != "" { // a literal of this statement may be bad, and those of the form's others good
		reading, err = derive(s.asRun.withNulls())
	}
	if faultOf(err) != "" {
		return follow.Reading{Refusals: []string{"it cannot be analysed: " + fault}, Version: schema}, nil
	}
	reading.Uses, reading.Untied, reading.Ages = nil, nil, reading.Ages || s.clockArgs != nil
	for _, table := range reading.Tables {
		reading.Untied = append(reading.Untied, follow.Untied{Table: table, Why: "its literals cannot be taken for arguments"})
	}
	return reading, err
}

// faultOf returns what is wrong with a statement itself, and so would be again. It leaves out a message that may quote a literal.
func faultOf(err error) string {
	var refusal interface{ SQLState() string }
	if errors.Is(err, follow.ErrUnfollowable) {
		return err.Error()
	} else if !errors.As(err, &refusal) {
		return ""
	}
	const syntaxError, badData = "42601", "22"
	switch code := refusal.SQLState(); {
	case code == syntaxError, strings.HasPrefix(code, badData):
		return "PostgreSQL refuses it with SQLSTATE " + code
	case slices.Contains([]string{"42", "0A", "3F", "54"}, code[:min(len(code), 2)]):
		return err.Error()
	}
	return ""
}

// Holds reports whether the form would be derived the same now.
func (site Site) Holds(ctx context.Context, db *sql.DB, f *Form) (bool, error) {
	if f.Watch != site.watchOf(f.Tables) || f.Version.Digest == "" {
		return f.Watch == site.watchOf(f.Tables), nil
	}
	now, err := f.Version.Now(ctx, db)
	return now == f.Version, err
}

// BlindSpot says why a value that has run the form can change unseen, if it can.
func (site Site) BlindSpot(f *Form) string {
	if len(f.Refusals) > 0 {
		return f.Refusals[0]
	}
	if f.Ages && !site.Refreshes {
		return follow.Ageing
	}
	return ""
}

// An Explanation is a Form in words.
type Explanation struct {
	Form     string       `json:"form"`
	Unproved string       `json:"unproved,omitempty"` // why its values are
	Tables   []TableReach `json:"tables"`
}

// A TableReach says which runs of a form a table's changed row reaches.
type TableReach struct {
	Table string `json:"table"`
	How   string `json:"how"`
}

// Explain returns the form in words.
func (site Site) Explain(f *Form) Explanation {
	e := Explanation{Form: f.Text, Unproved: site.BlindSpot(f), Tables: []TableReach{}}
	for _, use := range f.Uses {
		e.Tables = append(e.Tables, TableReach{use.Tie.Table.String(), use.Describe()})
	}
	for _, untied := range f.Untied {
		e.Tables = append(e.Tables, TableReach{untied.Table.String(), "any row: " + untied.Why})
	}
	return e
}

// A Book has an aggregate's forms, by their IDs.
type Book map[string]*Form

// ParseBook reads forms as they are stored. One that is damaged is taken for one that no longer holds.
func ParseBook(stored map[string]string) Book {
	book := Book{}
	for id, encoded := range stored {
		book[id] = new(Form)
		isLopsided := func(u follow.Use) bool { return len(u.Args) != len(u.Tie.Cells) || len(u.Args) != len(u.Tie.Kinds) }
		if err := json.Unmarshal([]byte(encoded), book[id]); err != nil || slices.ContainsFunc(book[id].Uses, isLopsided) {
			book[id] = &Form{Reading: follow.Reading{Refusals: []string{"its form is damaged"}}}
		}
	}
	return book
}
