// Package pgtree reads a pg_node_tree: the text in which PostgreSQL stores an analysed
// query, with every name resolved. Its syntax is the same in all versions, and
// this package knows nothing of what the nodes mean.
//
//	{VAR :varno 1 :varattno 2}    a node and its fields
//	({…} {…})                     a list
//	<>                            nothing
package pgtree

import (
	"errors"
	"fmt"
	"regexp"
	"strconv"
	"strings"
)

// A Node is a node, a list or a word. Each method takes a nil Node for an empty one.
type Node struct {
	kind   string // of a node
	word   string
	items  []*Node // of a list; of a node, the first values of its fields
	fields map[string][]*Node
	fail   func(error)
}

// Parse reads a tree. It calls fail if it cannot, and later whenever a node is asked for a field
// that it lacks, or that is not of the type asked for: a zero would pass for an answer.
func Parse(text string, fail func(error)) *Node {
	p := &parser{rest: text, fail: fail}
	tree := p.value(p.next())
	if p.isBroken || p.next() != "" {
		fail(errors.New("PostgreSQL's stored form of a query cannot be read"))
		return nil
	}
	return tree
}

type parser struct {
	rest     string
	isBroken bool
	fail     func(error)
}

// next returns a bracket, or a word with its backslashes, or "" at the end.
func (p *parser) next() (token string) {
	p.rest = strings.TrimLeft(p.rest, " \n\t")
	end := 0
	for end < len(p.rest) && !strings.ContainsRune(" \n\t(){}", rune(p.rest[end])) {
		end++
		if p.rest[end-1] == '\\' && end < len(p.rest) {
			end++
		}
	}
	end = min(max(end, 1), len(p.rest))
	token, p.rest = p.rest[:end], p.rest[end:]
	return token
}

var escaped = regexp.MustCompile(`(?s)\\(.)`)

func (p *parser) value(token string) *Node {
	switch token {
	case "{":
		return p.node()
	case "(":
		list := &Node{fail: p.fail}
		for token := p.next(); token != ")" && !p.isBroken; token = p.next() {
			list.items = append(list.items, p.value(token))
		}
		return list
	case "", ")", "}":
		p.isBroken = true
		return nil
	case "<>":
		return nil
	}
	if strings.Contains(token, `\`) {
		token = escaped.ReplaceAllString(token, "$1")
	}
	return &Node{word: token, fail: p.fail}
}

func (p *parser) node() *Node {
	n := &Node{kind: p.next(), fields: map[string][]*Node{}, fail: p.fail}
	var name string
	for token := p.next(); token != "}" && !p.isBroken; token = p.next() {
		if !strings.HasPrefix(token, ":") {
			n.fields[name] = append(n.fields[name], p.value(token)) // the bytes of a constant
			continue
		}
		// A value comes next, even if it is a name that begins with a colon.
		name = token[1:]
		first := p.value(p.next())
		n.fields[name], n.items = []*Node{first}, append(n.items, first)
	}
	return n
}

// Kind returns the name of a node, such as "VAR".
func (n *Node) Kind() string {
	if n == nil {
		return ""
	}
	return n.kind
}

// Parts returns the items of a list, or the values of a node's fields.
func (n *Node) Parts() []*Node {
	if n == nil {
		return nil
	}
	return n.items
}

// Has reports whether a node has a field, even an empty one.
func (n *Node) Has(name string) bool { return n != nil && n.fields[name] != nil }

// Field returns a node's field.
func (n *Node) Field(name string) *Node {
	if !n.Has(name) {
		n.misread(name)
		return nil
	}
	return n.fields[name][0]
}

func (n *Node) misread(field string) {
	if n != nil {
		n.fail(fmt.Errorf("PostgreSQL's stored form of a query is not as Settle knows it, in %s of %s", field, n.kind))
	}
}

// List returns the items of a field.
func (n *Node) List(name string) []*Node { return n.Field(name).Parts() }

// Word returns a field that is a word.
func (n *Node) Word(name string) string {
	if field := n.Field(name); field != nil {
		return field.word
	}
	return ""
}

// Int returns a field that is a number.
func (n *Node) Int(name string) int64 {
	number, err := strconv.ParseInt(n.Word(name), 10, 64)
	if err != nil {
		n.misread(name)
	}
	return number
}

// Is returns a field that is true or false.
func (n *Node) Is(name string) bool {
	word := n.Word(name)
	if word != "true" && word != "false" {
		n.misread(name)
	}
	return word == "true"
}

// Bytes returns the value of a constant, as the server holds it.
func (n *Node) Bytes() (data []byte) {
	const before = 2 // its length, and a bracket
	words := n.fields["constvalue"]
	for i := before; i < len(words)-1; i++ {
		b, _ := strconv.Atoi(words[i].word)
		data = append(data, byte(b))
	}
	return data
}

// Text returns the value of a constant of type text.
func (n *Node) Text() string {
	const header = 4
	data := n.Bytes()
	return string(data[min(header, len(data)):])
}
