package follow

import (
	"cmp"
	"context"
	"database/sql"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/capture/follow/pgtree"
	"github.com/settle/settle/internal/capture/keyform"
	"github.com/settle/settle/internal/database/sqltext"
)

// A statement that code has run is read as a query whose key is its arguments. But no trigger was written for it:
// all that is known of a changed row is its reported columns.

// A Statement is one that code has run.
type Statement struct {
	Text       string
	Args       int
	ClockArgs  []int64 // the numbers of those that have a text such as 'today'
	SearchPath string  // empty for the session's own
	Accept     []string
	Reported   map[Table][]string // the columns of each watched table
}

// A Reading is what a Statement reads.
type Reading struct {
	Tables   []Table  `json:"tables,omitempty"`
	Uses     []Use    `json:"uses,omitempty"`
	Untied   []Untied `json:"untied,omitempty"`
	Refusals []string `json:"refusals,omitempty"`
	Ages     bool     `json:"ages,omitempty"`
	Version  Version  `json:"version"`
}

// A Use says that a row bears on the statement only if the cells of a Tie equal these arguments.
type Use struct {
	Tie  Tie        `json:"tie"`
	Args []Argument `json:"args"`
}

// An Argument is one of a statement's, or any element of it.
type Argument struct {
	Number  int  `json:"number"` // from 1
	IsArray bool `json:"array,omitempty"`
}

// A Tie takes a table's changed row to some cells: its own, or those of rows that it joins.
type Tie struct {
	Table Table          `json:"table"`
	Steps []Step         `json:"steps,omitempty"`
	Cells []Ref          `json:"cells"`
	Kinds []keyform.Kind `json:"kinds"` // of those
}

// Untied is a table of which any row may bear on the statement.
type Untied struct {
	Table Table  `json:"table"`
	Why   string `json:"why"`
}

// MostTieSteps bounds the lookup of a Tie.
const MostTieSteps = 3

// elementsMark ends the name of the hole for an argument's elements.
const elementsMark = "[]"

// DeriveReading is Derive for a Statement.
func DeriveReading(ctx context.Context, db *sql.DB, s Statement) (r Reading, err error) {
	q := Query{Text: s.Text, Accept: s.Accept, Settings: map[string]string{}, isOfCode: true, clockArgs: s.ClockArgs}
	if s.SearchPath != "" {
		q.Settings["search_path"] = template.Escape(s.SearchPath)
	}
	for number := 1; number <= s.Args; number++ {
		q.Args = append(q.Args, fmt.Sprintf("{a%d}", number))
	}
	keys := keyLayout{isOfCode: true}
	err = analyse(ctx, db, q, keys, func(a *analysis) {
		a.widenIfUntested()
		for _, scan := range a.scans {
			scan.conditions = usable(scan, scan.conditions, s.Reported[scan.relation.Table])
		}
		findPaths(a.scans, keys)
		r.addScans(a.scans)

		o, isPathOpen := a.objects(), s.SearchPath == "" || a.checkSearchPath()
		readsDate := slices.ContainsFunc(o.readings, func(reading string) bool { return strings.Contains(reading, "date::text") })
		r.Refusals, r.Ages = a.refusals, a.ages() || readsDate
		if isPathOpen && !slices.Contains(o.readings, SchemaVersionSQL) {
			r.Version = Version{Relations: o.relations, Functions: o.functions, Named: o.named, Columns: o.columns, Role: o.role}
		}
		r.Version.Digest = a.digestOf(r.Version)
	})
	return r, err
}

// checkSearchPath refuses one with a schema that PostgreSQL would pass over for this role, and so find another table than the app has.
func (a *analysis) checkSearchPath() (isOpen bool) {
	var closed string
	a.row(`select coalesce(min(nspname), '') from pg_namespace, regexp_split_to_table(current_setting('search_path'), '\s*,\s*') as item
		where (quote_ident(nspname) = item or nspname in (lower(item), btrim(item, '"'))) and not has_schema_privilege(oid, 'usage')`, nil, &closed)
	if closed != "" {
		a.refuse(fmt.Sprintf("its search path has the schema %s; grant USAGE on that to Settle's role", closed))
	}
	return closed == ""
}

// noteClockArgument takes a parameter. Its 'today' is the time, unless it is taken as a text.
func (a *analysis) noteClockArgument(param *pgtree.Node) {
	if param.Int("paramkind") == queryParam && slices.Contains(a.query.clockArgs, param.Int("paramid")) {
		a.readsClock = a.readsClock || !a.sqlType(param.Int("paramtype")).isCollatable
	}
}

// usable leaves the equalities of reported columns.
func usable(s *scan, conditions []condition, reported []string) (kept []condition) {
	for _, c := range conditions {
		switch {
		case c.anyOf != nil:
			either := condition{}
			for _, alternative := range c.anyOf {
				either.anyOf = append(either.anyOf, usable(s, alternative, reported))
			}
			kept = append(kept, either)
		case c.filter != nil, c.column.formula != nil, c.equals.column != nil && c.equals.column.formula != nil:
		case slices.Contains(reported, c.column.name):
			kept = append(kept, c)
		default:
			s.unreported = cmp.Or(s.unreported, c.column.name)
		}
	}
	return kept
}

func (r *Reading) addScans(scans []*scan) {
	for _, s := range scans {
		table := s.relation.Table
		if !slices.Contains(r.Tables, table) {
			r.Tables = append(r.Tables, table)
		}
		for _, p := range s.paths {
			use := useOf(table, p)
			isSame := func(other Use) bool { return other.Tie.ID() == use.Tie.ID() && slices.Equal(other.Args, use.Args) }
			if len(use.Args) == 0 || len(use.Tie.Steps) > MostTieSteps {
				why, _ := s.whyUntied()
				r.Untied = append(r.Untied, Untied{table, why})
			} else if !slices.ContainsFunc(r.Uses, isSame) {
				r.Uses = append(r.Uses, use)
			}
		}
	}
}

// useOf puts the cells in order, so that statements share their ties.
func useOf(table Table, p path) Use {
	use, refs := Use{Tie: Tie{Table: table}}, p.refs()
	byPlace := func(a, b string) int {
		return cmp.Or(cmp.Compare(refs[a].Step, refs[b].Step), cmp.Compare(refs[a].Column, refs[b].Column), cmp.Compare(a, b))
	}
	for _, hole := range slices.SortedFunc(maps.Keys(refs), byPlace) {
		digits, isArray := strings.CutSuffix(hole[1:], elementsMark)
		number, _ := strconv.Atoi(digits)
		use.Args = append(use.Args, Argument{number, isArray})
		use.Tie.Cells, use.Tie.Kinds = append(use.Tie.Cells, refs[hole]), append(use.Tie.Kinds, p.holes[hole].column.kind)
		use.Tie.Steps = p.steps[:refs[hole].Step]
	}
	return use
}

func (t Tie) route() Route {
	route := Route{Holes: map[string]Ref{}, Steps: t.Steps}
	for i, cell := range t.Cells {
		route.Holes[strconv.Itoa(i)] = cell
	}
	return route
}

// ID is the same for ties that take a row to the same cells.
func (t Tie) ID() string { return t.Table.Quoted() + t.route().Digest() }

// Inputs lists the columns of the changed row that the tie needs.
func (t Tie) Inputs() []string { return t.route().Inputs() }

// LookupSQL is that of a Route, but gives the cells as a JSON array of texts.
func (t Tie) LookupSQL() string {
	route, cells := t.route(), make([]string, len(t.Cells))
	for i, cell := range t.Cells {
		cells[i] = keyform.PostgresSQL(route.cellSQL(cell))
	}
	return route.lookupSQL("json_build_array(" + strings.Join(cells, ", ") + ")::text")
}

var (
	plainOperator = regexp.MustCompile(`^operator\("(?:[^"]|"")+"\.=\)$`)
	plainType     = regexp.MustCompile(`^"(?:[^"]|"")+"\."(?:[^"]|"")+"$`)
)

// IsSound reports whether the tie could have been derived. One that has been in Redis must not bring SQL of its own.
func (t Tie) IsSound(reported map[Table][]string) bool {
	for _, step := range t.Steps {
		isOdd := func(link Link) bool {
			return !plainOperator.MatchString(link.Operator) || !plainType.MatchString(link.Type)
		}
		if _, isWatched := reported[step.Table]; !isWatched || step.Filter != "" || slices.ContainsFunc(step.On, isOdd) {
			return false
		}
	}
	return len(t.Kinds) == len(t.Cells) && !slices.ContainsFunc(t.Kinds, func(kind keyform.Kind) bool { return !kind.IsKnown() })
}

// Describe says in words which of the statement's runs a changed row reaches.
func (u Use) Describe() string {
	var equalities, through []string
	for i, cell := range u.Tie.Cells {
		column, relation := cell.Column, "is"
		if cell.Step > 0 {
			column = u.Tie.Steps[cell.Step-1].Table.String() + "." + column
		}
		if u.Args[i].IsArray {
			relation = "is in"
		}
		equalities = append(equalities, fmt.Sprintf("%s %s $%d", column, relation, u.Args[i].Number))
	}
	for _, step := range u.Tie.Steps {
		through = append(through, step.Table.String())
	}
	if through == nil {
		return "where " + strings.Join(equalities, " and ")
	}
	return fmt.Sprintf("where %s, looked up through %s", strings.Join(equalities, " and "), strings.Join(through, ", "))
}

// A Version is what a Reading rests on. With no objects, that is the whole schema.
type Version struct {
	Relations string `json:"relations,omitempty"`
	Functions string `json:"functions,omitempty"`
	Named     string `json:"named,omitempty"`
	Columns   string `json:"columns,omitempty"`
	Role      int64  `json:"role,omitempty"`
	Digest    string `json:"digest,omitempty"`
}

func (c *catalog) digestOf(v Version) (digest string) {
	if v.Relations == "" {
		c.row("select md5("+SchemaVersionSQL+")", nil, &digest)
		return digest
	}
	return c.schemaVersion(objects{relations: v.Relations, functions: v.Functions, named: v.Named, columns: v.Columns, role: v.Role})
}

// Now returns the Version as it is now. Another Digest means that the statement may read something else.
func (v Version) Now(ctx context.Context, db *sql.DB) (Version, error) {
	c := newCatalog(ctx, db)
	v.Digest = c.digestOf(v)
	return v, c.err
}

// MayBeClock is IsClockLiteral for an argument.
func MayBeClock(arg string) bool { return clockLiteral.MatchString("'" + arg + "'") }

// IsClockLiteral reports whether a literal, such as 'today', may be read as the time.
func IsClockLiteral(t sqltext.Token) bool {
	return t.Kind == sqltext.Literal && clockLiteral.MatchString(t.Text)
}
