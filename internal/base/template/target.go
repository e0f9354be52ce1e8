package template

import (
	"cmp"
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/flight"
)

// A Target is a parsed [event.Target].
type Target struct {
	Aggregate        string
	Key, Prefix, Tag Template
	All              bool
	Lookup           *Lookup
}

// A Lookup is what a Target needs of an [event.Lookup].
type Lookup struct {
	// ID follows from the whole target. It stands for it in rows and entries that another replica may take.
	ID   string
	Args []Template
	Spec event.Target
}

// ParseTarget checks a target and parses its templates.
func ParseTarget(t event.Target) (Target, error) {
	unfilled := event.Invalidation{Aggregate: t.Aggregate, Key: t.Key, Prefix: t.Prefix, All: t.All, Tag: t.Tag}
	faults := []error{unfilled.Validate()}
	parse := func(text string) Template {
		parsed, err := Parse(text)
		faults = append(faults, err)
		return parsed
	}
	target := Target{Aggregate: t.Aggregate, Key: parse(t.Key), Prefix: parse(t.Prefix), Tag: parse(t.Tag), All: t.All}
	if t.Lookup != nil {
		sum := sha256.Sum256([]byte(Describe(t)))
		target.Lookup = &Lookup{ID: fmt.Sprintf("%x", sum[:8]), Spec: t}
		for _, arg := range t.Lookup.Args {
			target.Lookup.Args = append(target.Lookup.Args, parse(arg))
		}
		if t.All {
			faults = append(faults, errors.New("all needs no lookup; give one or the other"))
		}
	}
	if err := errors.Join(faults...); err != nil {
		return Target{}, fmt.Errorf("target %q: %w", t.Aggregate, err)
	}
	return target, nil
}

// Describe returns a text that tells targets apart. It is part of stored names, so it may never change.
func Describe(t event.Target) string {
	text := fmt.Sprintf("%q %q %q %t", t.Aggregate, t.Key, t.Prefix, t.All)
	if t.Tag != "" {
		text += fmt.Sprintf(" tag %q", t.Tag)
	}
	if t.Lookup != nil {
		text += fmt.Sprintf(" lookup %q %q %q", t.Lookup.Database, strings.Fields(t.Lookup.Query), t.Lookup.Args)
	}
	return text
}

// Inputs returns the templates that are filled from whatever causes the target.
func (t Target) Inputs() []Template {
	switch {
	case t.Lookup != nil:
		return t.Lookup.Args
	case t.All:
		return nil
	}
	return []Template{t.Text()}
}

// Text returns whichever of Key, Prefix and Tag is set.
func (t Target) Text() Template { return slices.Concat(t.Key, t.Prefix, t.Tag) }

// Names lists the holes of the target's inputs.
func (t Target) Names() []string { return slices.Concat(t.Inputs()...).Names() }

// Fill makes a valid invalidation of the target, which its lookup's row fills if it has one.
func (t Target) Fill(filler Filler) (event.Invalidation, error) {
	text, err := t.Text().Fill(filler)
	inv := t.With(text)
	if err == nil && t.Tag != nil {
		err = event.CheckTag(text)
	}
	return inv, errors.Join(err, inv.Validate())
}

// With returns the invalidation whose key, prefix or tag is text.
func (t Target) With(text string) event.Invalidation {
	switch {
	case t.All, t.Prefix != nil && text == "": // every key begins with the empty prefix
		return t.Everything()
	case t.Prefix != nil:
		return event.Invalidation{Aggregate: t.Aggregate, Prefix: text}
	case t.Tag != nil:
		return event.Invalidation{Aggregate: t.Aggregate, Tag: text}
	}
	return event.Invalidation{Aggregate: t.Aggregate, Key: text}
}

// Everything returns the invalidation of all that the target can reach. If that names no
// aggregate, only store.Spread can take it.
func (t Target) Everything() event.Invalidation {
	return event.Invalidation{Aggregate: t.Aggregate, All: true}
}

// Fill returns the lookup's arguments.
func (l *Lookup) Fill(filler Filler) (args []string, err error) {
	args = make([]string, len(l.Args))
	for i := 0; i < len(args) && err == nil; i++ {
		args[i], err = l.Args[i].Fill(filler)
	}
	return args, err
}

// Known returns the arguments of a lookup, if there is one and what is known settles them.
func (l *Lookup) Known(known map[string]Known) (args []string, areKnown bool) {
	if l == nil {
		return nil, false
	}
	for _, arg := range l.Args {
		text, isWhole := arg.Start(known)
		if !isWhole {
			return nil, false
		}
		args = append(args, text)
	}
	return args, true
}

// Find runs the target's lookup. With an error it returns [Target.Everything].
func (t Target) Find(ctx context.Context, finder event.Finder, args [][]string) (found []event.Invalidation, err error) {
	broken := flight.Isolate(func() { found, err = finder(ctx, t.Lookup.Spec, args) })
	err = cmp.Or(broken, err)
	for _, inv := range found {
		if err == nil && inv != t.Everything() {
			err = inv.Validate()
		}
	}
	if err != nil {
		return []event.Invalidation{t.Everything()}, err
	}
	return found, nil
}

// Cover returns the narrowest invalidation that reaches all that the target could
// become, given what is known of its holes. It may be too long to be valid.
func (t Target) Cover(known map[string]Known) event.Invalidation {
	start, isWhole := t.Text().Start(known)
	switch {
	case t.Lookup == nil && isWhole:
		return t.With(start)
	case t.Lookup != nil || t.Tag != nil || start == "":
		return t.Everything()
	}
	return event.Invalidation{Aggregate: t.Aggregate, Prefix: start}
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
