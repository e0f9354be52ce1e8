package follow

import (
	"cmp"
	"fmt"
	"maps"
	"math"
	"slices"

	"github.com/settle/settle/internal/capture/keyform"
)

// mostPaths bounds the rules of one scan, which OR and UNION multiply.
const mostPaths = 16

// A condition is something that a scan's row must meet to bear on a key's value: that
// a column equals its source, or else all the conditions of any one alternative.
type condition struct {
	column   *column
	source   origin
	operator string
	anyOf    [][]condition
}

// A path leads from a scan's row, through other scans, to parts of the key.
type path struct {
	holes map[string]place
	steps []Step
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
			w.precision = min(w.precision, len(p.holes))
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
	case c.anyOf != nil || c.column.kind == keyform.Unknown:
		return ""
	case c.source.scan != nil:
		return c.source.scan.pinned[c.source.column]
	}
	return c.source.hole
}

// choose returns the best paths that the conditions allow. One with no holes reaches all keys.
func (f pathFinder) choose(conditions []condition) []path {
	own := path{holes: map[string]place{}}
	equalities := slices.DeleteFunc(slices.Clone(conditions), func(c condition) bool { return c.anyOf != nil })
	for _, c := range equalities {
		if _, isKnown := own.holes[c.hole()]; c.hole() != "" && !isKnown {
			own.holes[c.hole()] = place{column: c.column}
		}
	}

	best := []path{own}
	for _, c := range conditions {
		var paths []path
		for _, alternative := range c.anyOf {
			paths = append(paths, f.choose(slices.Concat(equalities, alternative))...)
		}
		if next := c.source.scan; next != nil {
			for _, onward := range next.paths {
				paths = append(paths, own.through(next, equalities, onward))
			}
		}
		if len(paths) > 0 && f.worthOf(paths).beats(f.worthOf(best)) {
			best = paths
		}
	}
	return best
}

// through returns the path that goes to next by all equalities with it, and on from there.
func (p path) through(next *scan, equalities []condition, onward path) path {
	first := Step{Table: next.relation.Table}
	for _, c := range equalities {
		if c.source.scan != next {
			continue
		}
		link := Link{Column: c.source.column.name, Operator: c.operator, From: c.column.name, Type: c.column.baseType.quoted}
		if !slices.Contains(first.On, link) {
			first.On = append(first.On, link)
		}
	}
	longer := path{holes: map[string]place{}, steps: append([]Step{first}, onward.steps...)}
	for name, at := range onward.holes {
		longer.holes[name] = place{at.step + 1, at.column}
	}
	maps.Copy(longer.holes, p.holes)
	return longer
}

func (s *scan) whyUntied() string {
	if s.behind != "" {
		return "no condition reaches it past " + s.behind
	}
	for _, c := range s.conditions {
		switch {
		case c.anyOf != nil:
			return "a branch of an OR or a UNION does not lead to the key"
		case c.source.scan != nil:
			return fmt.Sprintf("it joins %s, which does not lead to the key", c.source.scan.relation.Table)
		case c.column.kind == keyform.Unknown:
			return fmt.Sprintf("equal values of the type of %s may be written differently", c.column.name)
		}
	}
	return "no equality on a plain column ties it to the key"
}
