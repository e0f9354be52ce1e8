package config

import (
	"cmp"
	"fmt"
	"regexp"
	"slices"
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/settle/settle/internal/base/template"
)

var (
	// A dollar sign before a reference makes it plain. So does one before
	// anything else in braces, which keeps PostgreSQL's $${...}$$ whole.
	reference   = regexp.MustCompile(`\$?\$\{[^}\n]*\}?`)
	variable    = regexp.MustCompile(`^\$\{([A-Za-z_]\w*)(:-[^}]*)?\}$`)
	curlyQuoted = regexp.MustCompile(`^[“‘„].*[”’“]$`)
	unseenAtEnd = regexp.MustCompile(`^[\pZ\p{Cf}]|[\pZ\p{Cf}]$`)
)

// unseenIn names a character that cannot be seen at either end of a text, as when it was pasted from a page.
func unseenIn(text string) string {
	unseen := []rune(unseenAtEnd.FindString(text))
	if len(unseen) == 0 {
		return ""
	}
	name := map[rune]string{'\u00a0': "a no-break space", '\u202f': "a narrow no-break space", '\u200b': "a zero-width space"}[unseen[0]]
	return fmt.Sprintf("%s (%U) at one end", cmp.Or(name, "an invisible character"), unseen[0])
}

// written returns a scalar as the file has it, so the number 007 is "007".
func (n node) written() string {
	switch {
	case !n.given():
		return ""
	case isNull(n.yaml):
		n.faultf("has no value")
		return ""
	case n.is(yaml.MappingNode) && len(n.yaml.Content) == 2 && n.yaml.Style == yaml.FlowStyle && isNull(n.yaml.Content[1]):
		n.faultf(`YAML reads {%.80s} as a mapping; put it in quotes: "{%.80[1]s}"`, n.yaml.Content[0].Value)
		return ""
	case !n.expect(yaml.ScalarNode, "a single value"):
		return ""
	case !strings.HasPrefix(n.yaml.Tag, "!!") || n.yaml.Tag == "!!binary":
		n.faultf("has the tag %.80s, which means nothing here; write plain text, or ${NAME} for a variable", n.yaml.Tag)
	case n.yaml.Style == 0 && unseenIn(n.yaml.Value) != "":
		n.faultf("has %s, which YAML keeps as text; remove it", unseenIn(n.yaml.Value))
	case n.yaml.Style == 0 && curlyQuoted.MatchString(n.yaml.Value):
		n.faultf("is in curly quotes, which YAML keeps as text; use straight ones")
	}
	return n.yaml.Value
}

// expand fills each ${NAME} or ${NAME:-default} with the value, escaped.
func (n node) expand(escape func(string) string) string {
	size := 0
	return reference.ReplaceAllStringFunc(n.written(), func(ref string) string {
		if strings.HasPrefix(ref, "$$") {
			if variable.MatchString(ref[1:]) {
				return ref[1:]
			}
			return ref
		}
		match := variable.FindStringSubmatch(ref)
		if match == nil {
			n.faultf("a ${ starts no variable; write ${NAME} or ${NAME:-default}")
			return ""
		}
		value, set := n.r.vars[match[1]]
		if fallback, ok := strings.CutPrefix(match[2], ":-"); ok {
			value = cmp.Or(value, fallback)
		} else if !set {
			n.r.faultCount++
			n.r.faults = n.unset(ref)
		}
		size += len(value)
		if size > maxFileSize {
			n.faultf("with its variables filled in, it is over the limit of 1 MiB")
			return ""
		}
		return escape(value)
	})
}

// unset names every missing variable of a value, where faultf would name the first.
func (n node) unset(ref string) []remark {
	faults := n.r.faults
	if last := len(faults) - 1; last >= 0 && faults[last].path == n.path && len(faults[last].message) < 500 && !strings.Contains(faults[last].message, ref) {
		faults[last].message += "; nor is " + ref
		return faults
	}
	return n.remark(faults, "%s is not set in the environment", ref)
}

func (n node) text() string { return n.expand(func(s string) string { return s }) }

// nonEmpty reads text that must say something, if it is there.
func (n node) nonEmpty() string {
	s := n.text()
	if n.given() && strings.TrimSpace(s) == "" {
		n.faultf("is empty")
	}
	return s
}

// template reads text with {name} holes, and returns it with their names.
// Unless fillable is nil, it lists the names that may be used.
func (n node) template(fillable []string) (string, []string) {
	source := n.expand(template.Escape)
	t, err := template.Parse(source)
	if err != nil {
		n.faultf("%v", err)
	}
	for _, name := range t.Names() {
		if fillable != nil && !slices.Contains(fillable, name) {
			advice := "use {" + strings.Join(fillable, "}, {") + "}, or name a group of the key_pattern with (?P<name>...)"
			n.faultf("nothing fills {%.80s}; %s", name, didYouMean(n.r.faults, name, slices.Values(fillable), advice))
		}
	}
	return source, t.Names()
}

// parsed reads a scalar with parse, whose error reads on from the value.
func parsed[T any](n node, parse func(string) (T, error)) (value T) {
	if !n.given() {
		return value
	}
	s := strings.TrimSpace(n.text())
	value, err := parse(s)
	if err != nil {
		n.faultf("%.80q %v", n.written(), err)
	}
	return value
}

func (n node) boolean() bool           { return parsed(n, parseBool) }
func (n node) count() int              { return parsed(n, parseCount) }
func (n node) duration() time.Duration { return parsed(n, parseDuration) }

// optionalDuration is for a field in which zero differs from the default.
func (n node) optionalDuration() *time.Duration {
	if !n.given() {
		return nil
	}
	return new(n.duration())
}

// positive refuses a zero that is written out.
func positive[T int | time.Duration](n node, read func(node) T) T {
	value := read(n)
	if n.given() && value == 0 {
		n.faultf("must be more than zero; leave it out for the default")
	}
	return value
}

// oneOf reads one of the words in any letter case. The first is the default.
func (n node) oneOf(words ...string) string {
	if !n.given() {
		return words[0]
	}
	s := strings.TrimSpace(n.text())
	if i := slices.IndexFunc(words, func(word string) bool { return strings.EqualFold(word, s) }); i >= 0 {
		return words[i]
	}
	n.faultf("%.80q is not one of %s", n.written(), strings.Join(words, ", "))
	return words[0]
}
