package template

import (
	"errors"
	"fmt"

	"github.com/settle/settle/event"
)

// A Target is a parsed [event.Target].
type Target struct {
	Aggregate   string
	Key, Prefix Template
	All         bool
}

// ParseTarget checks a target and parses its templates.
func ParseTarget(t event.Target) (Target, error) {
	shape := event.Invalidation{Aggregate: t.Aggregate, Key: t.Key, Prefix: t.Prefix, All: t.All}
	key, keyErr := Parse(t.Key)
	prefix, prefixErr := Parse(t.Prefix)
	if err := errors.Join(shape.Validate(), keyErr, prefixErr); err != nil {
		return Target{}, fmt.Errorf("target %q: %w", t.Aggregate, err)
	}
	return Target{Aggregate: t.Aggregate, Key: key, Prefix: prefix, All: t.All}, nil
}

// Names lists the target's holes.
func (t Target) Names() []string { return append(t.Key.Names(), t.Prefix.Names()...) }

// Fill makes a valid invalidation of the target.
func (t Target) Fill(lookup Lookup) (event.Invalidation, error) {
	key, keyErr := t.Key.Fill(lookup)
	prefix, prefixErr := t.Prefix.Fill(lookup)
	// Every key begins with the empty prefix.
	inv := event.Invalidation{Aggregate: t.Aggregate, Key: key, Prefix: prefix, All: t.All || t.Prefix != nil && prefix == ""}
	return inv, errors.Join(keyErr, prefixErr, inv.Validate())
}

// Cycle returns a path along next that ends where it began, or nil if there is none.
func Cycle(names []string, next func(name string) []event.Target) []string {
	var (
		path  []string
		depth = map[string]int{} // place in path, from 1; -1 once cleared
		visit func(name string) []string
	)
	visit = func(name string) []string {
		switch at := depth[name]; {
		case at < 0:
			return nil
		case at > 0:
			return append(path[at-1:], name)
		}
		path = append(path, name)
		depth[name] = len(path)
		for _, target := range next(name) {
			if cycle := visit(target.Aggregate); cycle != nil {
				return cycle
			}
		}
		path, depth[name] = path[:len(path)-1], -1
		return nil
	}
	for _, name := range names {
		if cycle := visit(name); cycle != nil {
			return cycle
		}
	}
	return nil
}
