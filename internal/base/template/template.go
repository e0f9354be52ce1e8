// Package template fills the {name} holes in keys, URLs and SQL arguments, and
// matches keys against the pattern whose groups supply those names.
package template

import (
	"errors"
	"slices"
	"strings"
)

// A Part is literal text or, if Name is set, a hole.
type Part struct{ Text, Name string }

// A Template is text with holes.
type Template []Part

// Parse reads text in which {name} is a hole, and {{ and }} are braces.
func Parse(text string) (Template, error) {
	var (
		t       Template
		literal strings.Builder
	)
	endLiteral := func() {
		if literal.Len() > 0 {
			t = append(t, Part{Text: literal.String()})
			literal.Reset()
		}
	}
	for rest := text; rest != ""; {
		switch {
		case strings.HasPrefix(rest, "{{"), strings.HasPrefix(rest, "}}"):
			literal.WriteByte(rest[0])
			rest = rest[2:]
		case rest[0] == '}':
			return nil, errors.New("a } closes nothing; write }} for a brace")
		case rest[0] == '{':
			name, after, closed := strings.Cut(rest[1:], "}")
			name = strings.TrimSpace(name)
			if !closed || name == "" || strings.Contains(name, "{") {
				return nil, errors.New("a { opens no name; write {name}, or {{ for a brace")
			}
			endLiteral()
			t, rest = append(t, Part{Name: name}), after
		default:
			literal.WriteByte(rest[0])
			rest = rest[1:]
		}
	}
	endLiteral()
	return t, nil
}

// Names lists the holes in order.
func (t Template) Names() []string {
	var names []string
	for _, part := range t {
		if part.Name != "" {
			names = append(names, part.Name)
		}
	}
	return names
}

// Holding returns the places, from 1, of the templates that have a hole of that name.
func Holding(templates []Template, name string) (places []int) {
	for i, t := range templates {
		if slices.Contains(t.Names(), name) {
			places = append(places, i+1)
		}
	}
	return places
}

// A Filler gives the text for a hole.
type Filler func(name string) (string, error)

// Fill returns the text with its holes filled.
func (t Template) Fill(filler Filler) (string, error) {
	var filled strings.Builder
	for _, part := range t {
		value := part.Text
		if part.Name != "" {
			var err error
			if value, err = filler(part.Name); err != nil {
				return "", err
			}
		}
		filled.WriteString(value)
	}
	return filled.String(), nil
}

// String returns the text that [Parse] reads as t.
func (t Template) String() string {
	var text strings.Builder
	for _, part := range t {
		text.WriteString(Escape(part.Text))
		if part.Name != "" {
			text.WriteString("{" + part.Name + "}")
		}
	}
	return text.String()
}

// Escape makes a template with no hole of any text.
var Escape = strings.NewReplacer("{", "{{", "}", "}}").Replace
