package follow

import (
	"cmp"
	"maps"
	"math"
	"slices"

	"github.com/settle/settle/internal/capture/keyform"
	"github.com/settle/settle/internal/database/sqltext"
)

// mostPaths bounds the rules of one scan, which OR and UNION multiply.
const mostPaths = 16

// A condition is something that a scan's row must meet to bear on a key's value: that a column equals
// another, that a column is true, or else all the conditions of any one alternative.
type condition struct {
	column   *column
	equals   origin
	operator string
	filter   *column
	anyOf    [][]condition
}

// A path leads from a scan's row, through other scans, to parts of the key.
type path struct {
	holes map[string]place
	steps []Step
	// filters must be true of the scan's own row.
	filters  []*column
	computed []string // the names of those columns that the steps use
	// A rare path is that of one branch of an OR, which only some rows take: those of its own scan, or of one on the way.
	isRare, isRareAhead bool
}

// filter joins those that a trigger can work out.
func (p path) filter() sqltext.RowSQL {
	return allOf(slices.DeleteFunc(slices.Clone(p.filters), (*column).needsKey))
}

type place struct {
	step   int // 0 for the scan's own row
	column *column
}

func (p path) refs() map[string]Ref {
	refs := map[string]Ref{}
	for name, place := range p.holes {
		refs[name] = Ref{Step: place.step, Column: place.column.name}
	}
	return refs
}

// A worth orders choices of paths by the worst among them.
type worth struct{ precision, steps, paths int }

func (w worth) beats(other worth) bool {
	return cmp.Or(cmp.Compare(w.precision, other.precision), cmp.Compare(other.steps, w.steps), cmp.Compare(other.paths, w.paths)) > 0
}

type pathFinder struct{ keys keyLayout }

func (f pathFinder) worthOf(paths []path) worth {
	w := worth{precision: math.MaxInt, paths: len(paths)}
	for _, p := range paths {
		if reach, _ := f.keys.target(p.refs()); reach != Key {
			precision := 2 * len(p.holes)
			if p.isRare || p.isRareAhead {
				precision++
			}
			w.precision = min(w.precision, precision)
		}
		w.steps = max(w.steps, len(p.steps))
	}
	if w.steps > MostSteps || w.paths > mostPaths {
		w.precision = -1
	}
	return w
}

// findPaths settles the scans one by one, the best first, and lets each go only through
// those before it. So a path continues as the path of its next scan does, and no two
// wait on each other. That is what makes lookups after the commit enough: if a row on
// the way has changed since, its own lookup starts nearer the key.
func findPaths(scans []*scan, keys keyLayout) {
	pinColumns(scans)
	f := pathFinder{keys}
	for open := slices.Clone(scans); len(open) > 0; {
		var (
			best      int
			bestPaths []path
		)
		for i, s := range open {
			if paths := f.choose(s.conditions); i == 0 || f.worthOf(paths).beats(f.worthOf(bestPaths)) {
				best, bestPaths = i, paths
			}
		}
		open[best].paths = bestPaths
		open = slices.Delete(open, best, best+1)
	}
}

// pinColumns finds the columns that equal a part of the key, directly or through others.
func pinColumns(scans []*scan) {
	for found := true; found; {
		found = false
		for _, s := range scans {
			for _, c := range s.conditions {
				if hole := c.hole(); hole != "" && s.pinned[c.column] == "" {
					s.pinned[c.column], found = hole, true
				}
			}
		}
	}
}

// hole returns the part of the key that the condition's column equals, if it spells one.
func (c condition) hole() string {
	switch {
	case c.column == nil || c.column.kind == keyform.Unknown:
		return ""
	case c.equals.scan != nil:
		return c.equals.scan.pinned[c.equals.column]
	}
	return c.equals.hole
}

// choose returns the best paths that the conditions allow. One with no holes reaches all keys.
func (f pathFinder) choose(conditions []condition) []path {
	own := path{holes: map[string]place{}}
	certain := slices.DeleteFunc(slices.Clone(conditions), func(c condition) bool { return c.anyOf != nil })
	for _, c := range certain {
		if _, isKnown := own.holes[c.hole()]; c.hole() != "" && !isKnown {
			own.holes[c.hole()] = place{column: c.column}
		}
		if c.filter != nil && !slices.Contains(own.filters, c.filter) {
			own.filters = append(own.filters, c.filter)
		}
	}

	best := []path{own}
	for _, c := range conditions {
		var paths []path
		for _, alternative := range c.anyOf {
			for _, p := range f.choose(slices.Concat(certain, alternative)) {
				p.isRare = p.isRare || len(p.filters) > len(own.filters)
				paths = append(paths, p)
			}
		}
		if next := c.equals.scan; next != nil {
			for _, onward := range next.paths {
				paths = append(paths, own.through(next, certain, onward))
			}
		}
		if len(paths) > 0 && f.worthOf(paths).beats(f.worthOf(best)) {
			best = paths
		}
	}
	return best
}

// through returns the path that goes to next by all equalities with it, and on from there.
func (p path) through(next *scan, conditions []condition, onward path) path {
	first, computed := Step{Table: next.relation.Table, Filter: onward.filter()}, slices.Clone(onward.computed)
	for _, c := range conditions {
		if c.equals.scan != next {
			continue
		}
		link := Link{Column: c.equals.column.name, Operator: c.operator, From: c.column.name, Type: c.column.baseType.quoted}
		if !slices.Contains(first.On, link) {
			first.On, computed = append(first.On, link), append(computed, computedNames(c.equals.column, c.column)...)
		}
	}
	longer := path{
		holes: map[string]place{}, steps: append([]Step{first}, onward.steps...), filters: p.filters, computed: computed,
		isRareAhead: onward.isRareAhead || onward.isRare && first.Filter != "",
	}
	for name, at := range onward.holes {
		longer.holes[name] = place{at.step + 1, at.column}
	}
	maps.Copy(longer.holes, p.holes)
	return longer
}

func computedNames(columns ...*column) (names []string) {
	for _, c := range columns {
		if c.formula != nil {
			names = append(names, c.name)
		}
	}
	return names
}
