package config

import (
	"fmt"
	"slices"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/settle/settle/internal/base/text"
)

// A node is a place in the file, whether or not anything is written there.
// Reading it as the wrong kind reports a fault and gives the zero value, so that
// reading goes on and finds the other faults.
type node struct {
	r    *reader
	yaml *yaml.Node // nil if absent; never an alias
	name string     // its key in the enclosing mapping
	path string
	line int
}

func (n node) at(y *yaml.Node) node {
	if y != nil && y.Kind == yaml.AliasNode {
		y = y.Alias
	}
	n.yaml = y
	return n
}

func (n node) child(name string, line int, y *yaml.Node) node {
	path := text.Printable(text.Cut(name, 80))
	if n.path != "" {
		path = n.path + "." + path
	}
	return node{r: n.r, name: name, path: path, line: line}.at(y)
}

func (n node) given() bool { return n.yaml != nil }

func (n node) is(kind yaml.Kind) bool { return n.given() && n.yaml.Kind == kind && !isNull(n.yaml) }

// expect reports whether n is of the kind. Absent or null, it is just empty.
func (n node) expect(kind yaml.Kind, want string) bool {
	if n.given() && !isNull(n.yaml) && !n.is(kind) {
		found := map[yaml.Kind]string{yaml.ScalarNode: "a single value", yaml.SequenceNode: "a list", yaml.MappingNode: "a mapping"}
		n.faultf("is %s; write %s", found[n.yaml.Kind], want)
	}
	return n.is(kind)
}

// required reports a fault if n is absent.
func (n node) required() node {
	if !n.given() {
		n.faultf("is missing")
	}
	return n
}

// items reads a list.
func (n node) items() (items []node) {
	if !n.expect(yaml.SequenceNode, "a list: [a, b], or each item on a line that starts with -") {
		return nil
	}
	for i, y := range n.yaml.Content {
		items = append(items, node{r: n.r, path: fmt.Sprintf("%s[%d]", n.path, i), line: y.Line}.at(y))
	}
	return items
}

// list reads each item of a list.
func list[T any](n node, read func(node) T) (values []T) {
	for _, item := range n.items() {
		values = append(values, read(item))
	}
	return values
}

// entries reads a mapping. Its own entries win over those merged in with <<, and
// an earlier merge over a later one.
func (n node) entries() []node {
	if !n.expect(yaml.MappingNode, "a mapping: name: value") {
		return nil
	}
	var entries, merged []node
	lines := map[string]int{}
	for pair := range slices.Chunk(n.yaml.Content, 2) {
		key := n.at(pair[0]).yaml
		name := key.Value
		if unseen := unseenIn(name); unseen != "" && key.Style == 0 {
			// The entry is kept, so that what refers to it has no fault of its own.
			name = unseenAtEnd.ReplaceAllString(name, "")
			n.child(name, pair[0].Line, pair[1]).faultf("the name has %s; remove it", unseen)
		}
		entry := n.child(name, pair[0].Line, pair[1])
		switch first, repeated := lines[name]; {
		case key.Kind != yaml.ScalarNode:
			entry.path = n.path
			entry.faultf("has a list or a mapping where a name belongs")
		case key.Tag == "!!merge":
			merged = append(merged, n.merge(entry)...)
		case repeated:
			entry.faultf("is given twice; the first is on line %d", first)
		default:
			lines[name] = entry.line
			entries = append(entries, entry)
		}
	}
	for _, entry := range merged {
		if _, taken := lines[entry.name]; !taken {
			lines[entry.name] = entry.line
			entries = append(entries, entry)
		}
	}
	return entries
}

func (n node) merge(from node) (entries []node) {
	sources := []node{from}
	if from.is(yaml.SequenceNode) {
		sources = from.items()
	}
	for _, source := range sources {
		if source.expect(yaml.MappingNode, "an alias of a mapping: <<: *defaults") {
			entries = append(entries, n.at(source.yaml).entries()...)
		}
	}
	return entries
}

// An object is a mapping with fixed fields. The known ones are those asked for.
type object struct {
	node
	rest  []node
	known []string
}

func (n node) object() *object { return &object{node: n, rest: n.entries()} }

func (o *object) field(name string) node {
	o.known = append(o.known, name)
	i := slices.IndexFunc(o.rest, func(n node) bool { return n.name == name })
	if i < 0 {
		return o.child(name, o.line, nil)
	}
	field := o.rest[i]
	o.rest = slices.Delete(o.rest, i, i+1)
	return field
}

// unread lets the fields that match pass without being read.
func (o *object) unread(match func(name string) bool) {
	o.rest = slices.DeleteFunc(o.rest, func(n node) bool { return match(n.name) })
}

// close reports the fields that nobody asked for.
func (o *object) close() {
	for _, n := range o.rest {
		n.faultf("unknown field; %s", didYouMean(o.r.faults, n.name, slices.Values(o.known), "the fields here are "+strings.Join(o.known, ", ")))
	}
}
