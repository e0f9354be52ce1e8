package sqltext

import (
	"cmp"
	"errors"
	"maps"
	"slices"
	"strings"
)

// A Batch is a query for many keys at once.
type Batch struct {
	Query     string
	KeysArgs  []int  // the placeholders that take the keys, from 1
	KeyColumn string // says whose a row is
	IsJSON    bool   // the keys are a JSON array, and not PostgreSQL's
}

// Check returns nil if each key is sure to get the rows that it would get alone. Otherwise
// the error names what stands in the way, as does one for a query that is not understood.
//
// Views and functions cannot see the keys, so the query's text is enough. Each SELECT
// that the keys reach must use them only to choose its rows, all by one column. It must
// keep that column's values apart wherever it looks at several rows, and return it.
func (b Batch) Check() error {
	scope := batchScope{Batch: b, ctes: map[string][]keyOutput{}}
	outputs, err := scope.query(b.syntax().parse(b.syntax().Trim(b.Query)))
	if err == nil && !slices.ContainsFunc(outputs, func(o keyOutput) bool { return o.name == strings.ToLower(b.KeyColumn) }) {
		return errOtherKey
	}
	return err
}

// syntax need tell only MySQL's from the others, whose placeholders and texts are much alike.
func (b Batch) syntax() Syntax {
	switch {
	case !b.IsJSON:
		return Postgres
	case strings.Contains(b.Query, "$1") || strings.Contains(strings.ToLower(b.Query), "json_each"):
		return SQLite
	}
	return MySQL
}

var (
	errLimit      = errors.New("a LIMIT, OFFSET or FETCH counts the rows of all keys together")
	errWindow     = errors.New("a window is not partitioned by the key")
	errGroup      = errors.New("an aggregate or a GROUP BY is not grouped by the key")
	errDistinctOn = errors.New("a DISTINCT ON lacks the key")
	errOtherKey   = errors.New("batch.key is not the column that {keys} is compared with")
	errUntied     = errors.New("{keys} is used twice, with no inner or left join on the key between the two")
	errOtherUse   = errors.New("{keys} is used for more than choosing rows; use it only as in `where id = any($1)`")
	errStatement  = errors.New("{keys} reaches something that is no plain SELECT, such as a recursion or a FULL JOIN")
)

// A keyOutput is a column of a result that holds the row's key.
type keyOutput struct {
	name  string
	place int // from 0, or -1 after a *
}

// A batchScope is one level of a Batch.
type batchScope struct {
	Batch
	ctes map[string][]keyOutput // those that the keys reach
}

func (s batchScope) isKeys(ph phrase) bool {
	ph = withoutCasts(ph)
	return len(ph) == 1 && slices.Contains(s.KeysArgs, ph[0].number)
}

func (s batchScope) isKeyed(name string) bool { return s.ctes[strings.ToLower(name)] != nil }

// usesKeys reports whether the keys reach an expression.
func (s batchScope) usesKeys(ph phrase) bool {
	return ph.anywhere(func(ph phrase, i int) bool {
		return s.isKeys(ph[i:i+1]) || ph.at(i-1).is("table", "in") && s.isKeyed(ph[i].text) || ph[i].is("(") && s.reads(ph[i:i+1], s.isKeyed)
	})
}

// reaches is usesKeys for a SELECT.
func (s batchScope) reaches(query phrase) bool { return s.usesKeys(query) || s.reads(query, s.isKeyed) }

func (s batchScope) reads(ph phrase, isWanted func(table string) bool) bool {
	return slices.ContainsFunc(s.syntax().Sources(ph.in(s.Query)), isWanted)
}

// query reads one that the keys reach.
func (s batchScope) query(ph phrase) (outputs []keyOutput, err error) {
	ph = ph.unwrap()
	if ph.at(0).is("with") {
		s.ctes = maps.Clone(s.ctes)
		if ph, err = s.readCTEs(ph[1:]); err != nil {
			return nil, err
		}
	}
	if ph.has("limit", "offset", "fetch") {
		return nil, errLimit
	}
	for i, branch := range ph.split("union", "intersect", "except") {
		if branch.at(0).is("all", "distinct") {
			branch = branch[1:]
		}
		if onlyRemovesRows := i > 0 && !ph.has("union") && !s.reaches(branch); onlyRemovesRows {
			continue
		}
		its, err := s.branch(branch)
		if err != nil {
			return nil, err
		}
		if i == 0 {
			outputs = its
		}
		outputs = slices.DeleteFunc(outputs, func(first keyOutput) bool {
			return !slices.ContainsFunc(its, func(o keyOutput) bool { return o.place == first.place && (o.place >= 0 || o.name == first.name) })
		})
	}
	if len(outputs) == 0 {
		return nil, errOtherKey
	}
	return outputs, nil
}

func (s batchScope) branch(ph phrase) ([]keyOutput, error) {
	switch {
	case ph.at(0).is("select"):
		return s.block(readBlock(ph))
	case ph.at(0).is("(") && !s.usesKeys(ph[1:]) && !ph.has("over"):
		return s.query(ph[:1])
	}
	return nil, errStatement
}

// readCTEs returns what follows them.
func (s batchScope) readCTEs(ph phrase) (rest phrase, err error) {
	isRecursive := ph.at(0).is("recursive")
	if isRecursive {
		ph = ph[1:]
	}
	for first := ph; ; {
		head, tail := ph.cut("as")
		at := tail.index("(")
		if at < 0 {
			return nil, errStatement
		}
		name, columns := aliasOf(head)
		body := tail[at : at+1]
		if s.usesKeys(body) {
			soFar := first[:len(first)-len(tail)+at+1]
			seesAhead := isRecursive || s.IsJSON // SQLite needs no RECURSIVE for that
			if seesAhead && s.reads(soFar, func(table string) bool { return strings.EqualFold(table, name) }) {
				return nil, errStatement
			}
			outputs, err := s.query(body)
			s.ctes[name] = renamed(outputs, columns)
			if len(s.ctes[name]) == 0 {
				return nil, cmp.Or(err, errOtherKey)
			}
		}
		rest = tail[at+1:]
		if !rest.at(0).is(",") {
			return rest, nil
		}
		ph = rest[1:]
	}
}

// renamed applies an alias's list of columns, if it has one.
func renamed(outputs []keyOutput, columns []string) (named []keyOutput) {
	for _, o := range outputs {
		switch {
		case len(columns) == 0 || o.place >= len(columns):
			named = append(named, o)
		case o.place >= 0:
			named = append(named, keyOutput{columns[o.place], o.place})
		}
	}
	return named
}

func (s batchScope) block(b block) ([]keyOutput, error) {
	if len(b.sources) == 0 && len(b.outputs) == 1 && len(b.clauses) == 1 {
		if only := withoutCasts(b.outputs[0].expression); len(only) == 2 && only[0].is("unnest") && s.isKeys(only[1].inner) {
			return []keyOutput{{cmp.Or(b.outputs[0].name, "unnest"), 0}}, nil
		}
	}
	key, err := s.keyOf(b)
	if err != nil {
		return nil, err
	}
	for _, clause := range []string{"select", "group", "window", "order"} {
		if s.usesKeys(b.clauses[clause]) {
			return nil, errOtherUse
		}
	}
	return b.keyOutputs(key), b.checkKeptApart(key, !s.IsJSON)
}
