package follow

import (
	"crypto/sha256"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/capture/keyform"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/database/sqltext"
)

// A Test is a condition on both the row and the query's arguments, such as day >= $2. Of the stored keys that
// a route reaches, a row bears only on those that pass. A relay that does not run it invalidates them all.
type Test struct {
	SQL     sqltext.RowSQL `json:"sql"`
	Columns []string       `json:"columns"`
	Types   []string       `json:"types"` // of those, as SQL
	// Of is a digest of how a key becomes the arguments. They may have secrets.
	Of string `json:"of"`
}

const timeZone = "timezone"

// timeStyles returns the query's settings that bear on how a time is read, by their names in lower case.
func (q Query) timeStyles() map[string]string {
	styles := map[string]string{}
	for name, text := range q.Settings {
		name = strings.ToLower(name)
		if slices.Contains([]string{timeZone, "timezone_abbreviations", "datestyle", "intervalstyle"}, name) {
			styles[name] = text
		}
	}
	return styles
}

// TestSettings returns those that a session needs to run a Test as a rebuild would. It reports false if they depend on the key.
func (q Query) TestSettings() (settings []database.Setting, areFixed bool) {
	styles := q.timeStyles()
	for _, name := range slices.Sorted(maps.Keys(styles)) {
		parsed, err := template.Parse(styles[name])
		if err != nil || len(parsed.Names()) > 0 {
			return nil, false
		}
		value, _ := parsed.Fill(nil)
		settings = append(settings, database.Setting{Name: name, Value: value})
	}
	return settings, true
}

// sharesZone reports whether a Test runs in the time zone of the query's rebuilds.
func (q Query) sharesZone() bool {
	_, areFixed := q.TestSettings()
	return areFixed && (!q.OnReplica || q.timeStyles()[timeZone] != "")
}

// argumentOf returns nil unless a key is all that it takes to fill the argument, from 1.
func (q Query) argumentOf(number int, keys keyLayout) *formula {
	parsed, err := template.Parse(q.Args[number-1])
	isForeign := func(name string) bool {
		return name != template.KeyName && !slices.Contains(keys.pattern.Names(), name)
	}
	if _, areFixed := q.TestSettings(); err != nil || !areFixed || slices.ContainsFunc(parsed.Names(), isForeign) {
		return nil
	}
	return &formula{sql: sqltext.RowSQL(fmt.Sprint("$", number)), isAtom: true, holes: parsed.Names(), needsKey: true}
}

// testOf joins those of a path's conditions that tell apart the keys which one text reaches. It returns nil if there are none.
func (q Query) testOf(p path, text template.Template) *Test {
	// A key may spell such a part otherwise than the row does, and would not be found.
	if slices.ContainsFunc(text.Names(), func(name string) bool { return p.holes[name].column.kind.IsLoose() }) {
		return nil
	}
	var (
		conditions []*column
		types      = map[string]string{}
	)
	for _, c := range p.filters {
		f := c.asFormula()
		tellsApart := slices.ContainsFunc(f.holes, func(name string) bool { return !slices.Contains(text.Names(), name) })
		if !tellsApart || slices.ContainsFunc(f.inputs, func(input *column) bool { return !input.survivesAsText() }) {
			continue
		}
		conditions = append(conditions, c)
		for _, input := range f.inputs {
			types[input.name] = input.baseType.quoted
		}
	}
	if conditions == nil {
		return nil
	}
	digest := sha256.Sum256(fmt.Append(nil, q.Args, q.KeyPattern, q.timeStyles()))
	test := &Test{SQL: allOf(conditions), Columns: slices.Sorted(maps.Keys(types)), Of: fmt.Sprintf("%.4x", digest)}
	for _, name := range test.Columns {
		test.Types = append(test.Types, types[name])
	}
	return test
}

func (c *column) survivesAsText() bool {
	return c.isExact() || c.kind == keyform.Decimal || c.baseType.knownAs == "float8"
}

func allOf(conditions []*column) sqltext.RowSQL {
	var terms []string
	for _, c := range conditions {
		if term := string(c.asFormula().sql); !slices.Contains(terms, term) {
			terms = append(terms, term)
		}
	}
	return sqltext.RowSQL(strings.Join(terms, " and "))
}

// Candidates returns, of some stored keys, those that the route's texts reach. Each is a list of the key, its text and the query's arguments.
func (r Route) Candidates(q Query, keys []string, texts map[string]bool) (candidates [][]string) {
	pattern, _ := template.ParsePattern(q.KeyPattern) // the route was derived from it
	templates := []template.Template{r.Template()}
	for _, arg := range q.Args {
		parsed, _ := template.Parse(arg)
		templates = append(templates, parsed)
	}
	for _, key := range keys {
		if pattern.Check(key) != nil {
			continue
		}
		candidate, filler := []string{key}, template.FromKey(key, pattern.Groups(key))
		for _, t := range templates {
			filled, _ := t.Fill(filler) // the Test uses no argument that fails
			candidate = append(candidate, filled)
		}
		if texts[candidate[1]] {
			candidates = append(candidates, candidate)
		}
	}
	return candidates
}

// TestSQL returns the query for the keys that pass for some row. It reads the rows from $1, as LookupSQL does but
// with the Test's columns after the inputs, and the Candidates from $2. A row that lacks those columns passes for all.
func (r Route) TestSQL() string {
	inputs := len(r.Inputs())
	cells := []string{fmt.Sprintf(`jsonb_array_length(input.texts) = %d as "settle: untested"`, inputs)}
	for i, name := range r.Test.Columns {
		cells = append(cells, fmt.Sprintf("(input.texts ->> %d)::%s as %s", inputs+i, r.Test.Types[i], sqltext.Name(name)))
	}
	isReached := "true" // a lookup does not say which row has led to which text
	if len(r.Steps) == 0 {
		cells, isReached = append(cells, r.textSQL()+` as "settle: text"`), `r."settle: text" = stored ->> 1`
	}
	test, _ := sqltext.Renumber(sqltext.Postgres.Tokens(string(r.Test.SQL)), func(number int) string { return fmt.Sprintf("(stored ->> %d)", number+1) })
	return fmt.Sprintf(`select stored ->> 0 from jsonb_array_elements($2::text::jsonb) as stored where exists (
		select from (select %s from jsonb_array_elements($1::text::jsonb) as input (texts) offset 0) as r
		where %s and (r."settle: untested" or %s))`, strings.Join(cells, ", "), isReached, test)
}
