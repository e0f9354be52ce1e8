package config

import (
	"maps"
	"strings"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/template"
)

// A placedTarget waits to be checked until every aggregate has been read.
type placedTarget struct {
	event.Target
	aggregate, key node
	emptyHoles     bool // its source has only the empty key
}

func readTargets(n node, fillable []string, emptyHoles bool) []event.Target {
	return list(n, func(n node) event.Target { return readTarget(n, fillable, emptyHoles) })
}

func readTarget(n node, fillable []string, emptyHoles bool) event.Target {
	before := n.r.faultCount
	o := n.object()
	t := placedTarget{aggregate: o.field("aggregate"), key: o.field("key"), emptyHoles: emptyHoles}
	prefix, tag := o.field("prefix"), o.field("tag")
	t.Lookup = readLookup(o.field("lookup"), fillable)
	if t.Lookup != nil {
		fillable = nil // the holes are then the lookup's columns
	}
	if !tag.given() {
		t.aggregate.required()
	}
	t.Aggregate = t.aggregate.text()
	t.Key, _ = t.key.template(fillable)
	t.Prefix, _ = prefix.template(fillable)
	t.Tag, _ = tag.template(fillable)
	t.All = o.field("all").boolean()
	o.close()

	if err := event.CheckAggregate(t.Aggregate); err != nil && (t.aggregate.given() || !tag.given()) {
		t.aggregate.faultf("%v", err)
	}
	if t.key.given() && prefix.given() || t.All && (t.key.given() || prefix.given()) {
		n.faultf("give only one of key, prefix and all")
	}
	if tag.given() && (t.Tag == "" || t.All || t.key.given() || prefix.given()) {
		tag.faultf("must not be empty, and goes with none of key, prefix and all")
	}
	// Every key begins with the empty prefix.
	t.All = t.All || prefix.given() && t.Prefix == ""
	if n.r.faultCount == before {
		if _, err := template.ParseTarget(t.Target); err != nil {
			n.faultf("%v", err)
		}
		n.r.targets = append(n.r.targets, t)
	}
	return t.Target
}

func readLookup(n node, fillable []string) *event.Lookup {
	if !n.given() {
		return nil
	}
	o := n.object()
	defer o.close()
	args := o.field("args")
	lookup := &event.Lookup{Database: readDatabaseName(o.field("database")), Query: o.field("query").required().nonEmpty()}
	lookup.Args = list(args, func(arg node) string {
		source, _ := arg.template(fillable)
		return source
	})
	checkArgs(args, lookup.Database, lookup.Query, len(lookup.Args))
	return lookup
}

// readInvalidate reads the targets of a route or a trigger, whose holes name
// fields and columns that only the events and the database know.
func readInvalidate(n node) []event.Target {
	targets := readTargets(n.required(), nil, false)
	if len(targets) == 0 {
		n.faultf("needs at least one target, such as {aggregate: NAME, all: true}")
	}
	return targets
}

func (r *reader) checkTargets() {
	for _, t := range r.targets {
		keys, inFile := r.aggregates[t.Aggregate]
		if t.Aggregate == "" {
			continue // a tag, for all that have tags
		}
		if !inFile {
			t.aggregate.warnf("%q is not in this file; %s", t.Aggregate,
				didYouMean(r.warnings, t.Aggregate, maps.Keys(r.aggregates), "its events wait until another process handles it"))
			continue
		}
		key, _ := template.Parse(t.Key)
		switch {
		case t.Tag != "" && !keys.hasTags:
			t.aggregate.faultf("%q has no tags; give it tags: true", t.Aggregate)
		case t.All || t.Prefix != "" || t.Tag != "" || t.Lookup != nil:
		case len(key.Names()) == 0 || t.emptyHoles:
			fixed, _ := key.Fill(func(string) (string, error) { return "", nil })
			if len(key.Names()) > 0 && keys.pattern.Check(fixed) != nil {
				t.key.faultf("{key} is always empty here, since the handler's args or url never use it, and %q has no such key", t.Aggregate)
			} else {
				keys.check(t.key, fixed)
			}
		case keys.noKey:
			t.key.warnf("the handler of %q never uses the key, so any but the empty key is rejected; leave key out", t.Aggregate)
		}
	}
}

func (r *reader) checkCycles(aggregates []Aggregate) {
	var names []string
	next := map[string][]event.Target{}
	for _, a := range aggregates {
		names, next[a.Name] = append(names, a.Name), a.OnChange
	}
	for len(r.faults) < maxRemarks {
		cycle := template.Cycle(names, func(name string) []event.Target { return next[name] })
		if cycle == nil {
			return
		}
		r.aggregates[cycle[0]].place.faultf("is a cycle, which would rebuild for ever: %s", strings.Join(cycle, " -> "))
		delete(next, cycle[0])
	}
}
