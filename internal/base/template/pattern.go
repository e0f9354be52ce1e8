package template

import (
	"errors"
	"fmt"
	"regexp"
	"regexp/syntax"
)

const (
	// KeyName is the name that stands for the whole key.
	KeyName = "key"
	// KeysName stands for all the keys of a batch.
	KeysName = "keys"
)

// A Pattern says which keys an aggregate has. The zero Pattern fits every key.
type Pattern struct {
	expr    string
	whole   *regexp.Regexp
	program *syntax.Prog // of whole
}

// Source returns what the pattern was parsed from.
func (p Pattern) Source() string { return p.expr }

// OnlyEmptyKey is the pattern of an aggregate that has one value.
const OnlyEmptyKey = "^$"

// ParsePattern compiles a regular expression that must match the whole key.
// The empty expression fits every key.
func ParsePattern(expr string) (Pattern, error) {
	if expr == "" {
		return Pattern{}, nil
	}
	// Alone first, so that "a)|(b" cannot break out of the anchors.
	if _, err := regexp.Compile(expr); err != nil {
		return Pattern{}, err
	}
	whole, err := regexp.Compile(`\A(?:` + expr + `)\z`)
	if err != nil {
		return Pattern{}, err
	}
	tree, err := syntax.Parse(whole.String(), syntax.Perl)
	if err != nil {
		return Pattern{}, err
	}
	program, err := syntax.Compile(tree.Simplify())
	return Pattern{expr, whole, program}, err
}

// Names lists what a key of this pattern can fill: "key" and the named groups.
func (p Pattern) Names() []string {
	names := []string{KeyName}
	if p.whole != nil {
		for _, name := range p.whole.SubexpNames() {
			if name != "" {
				names = append(names, name)
			}
		}
	}
	return names
}

// Check says why key does not fit, if it does not.
func (p Pattern) Check(key string) error {
	switch {
	case p.whole == nil || p.whole.MatchString(key):
		return nil
	case p.expr == OnlyEmptyKey:
		return fmt.Errorf("key %q does not fit: this aggregate has only the empty key", key)
	case key == "":
		return errors.New("the key is missing: this aggregate's keys match " + p.expr)
	}
	return fmt.Errorf("key %q does not fit the key_pattern %s", key, p.expr)
}

// Groups returns what the named groups match in a key that fits.
func (p Pattern) Groups(key string) map[string]string {
	if p.whole == nil || p.whole.NumSubexp() == 0 {
		return nil
	}
	groups := map[string]string{}
	for i, match := range p.whole.FindStringSubmatch(key) {
		// Alternatives may share a name; the one that matched counts.
		if name := p.whole.SubexpNames()[i]; name != "" && groups[name] == "" {
			groups[name] = match
		}
	}
	return groups
}

// FromKey fills holes from a key and its groups.
func FromKey(key string, groups map[string]string) Filler {
	return func(name string) (string, error) {
		if value, ok := groups[name]; ok {
			return value, nil
		}
		if name == KeyName {
			return key, nil
		}
		return "", fmt.Errorf("nothing fills {%s}: it is not a group of the key_pattern", name)
	}
}
