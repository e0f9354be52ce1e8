package keyform

import (
	"slices"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/template"
)

// A Set is all that is known of how one aggregate's keys are spelled. A nil Set knows nothing.
type Set struct {
	Pattern template.Pattern
	Forms   []Form
	// Compared has the kinds of the columns with which a query compares {key} or a
	// group. Such a part must be proper, whatever it looks like.
	Compared map[string][]Kind
}

// Vet refuses a key that its invalidations would miss. Otherwise it adds to the key's tags those of its normal forms.
func (s *Set) Vet(key string, tags []string) ([]string, error) {
	if s == nil {
		return tags, nil
	}
	given := slices.Clip(tags)
	if err := s.check(key, given); err != nil {
		return nil, err
	}
	for _, form := range s.Forms {
		for _, name := range form.namesOf(key, given) {
			if tag, isOfForm := form.normalTag(name); isOfForm {
				tags = append(tags, tag)
			}
		}
	}
	return tags, nil
}

func (s *Set) check(key string, tags []string) error {
	for name, kinds := range s.Compared {
		part, _ := template.FromKey(key, s.Pattern.Groups(key))(name)
		for _, kind := range kinds {
			if err := kind.Check(part); err != nil {
				return err
			}
		}
	}
	for _, form := range s.Forms {
		for _, name := range form.namesOf(key, tags) {
			isProperByAnother := func(other Form) bool { return other.skeleton == form.skeleton && other.proper.MatchString(name) }
			if err := form.misspelling(name); err != nil && !slices.ContainsFunc(s.Forms, isProperByAnother) {
				return err
			}
		}
	}
	return nil
}

// HasOtherSpellings reports whether a stored key may stand for a text that is not the key itself.
func (s *Set) HasOtherSpellings() bool {
	return s != nil && slices.ContainsFunc(s.Forms, func(f Form) bool { return f.isLoose || f.isUnknown })
}

// Widen appends to invs what a trigger wrote, and what else it takes to reach that in all its spellings.
// For a key that Vet would refuse it appends all keys, and returns the reason too.
func (s *Set) Widen(invs []event.Invalidation, inv event.Invalidation) ([]event.Invalidation, error) {
	if s == nil || inv.All {
		return append(invs, inv), nil
	}
	all := inv
	all.Key, all.Prefix, all.Tag, all.All = "", "", "", true
	if inv.IsOneKey() {
		// The worker rejects a key that does not fit, and says so.
		if err := s.check(inv.Key, nil); err != nil && s.Pattern.Check(inv.Key) == nil {
			return append(invs, all), err
		}
	}

	before, name := len(invs), inv.Key+inv.Prefix+inv.Tag
	for _, form := range s.Forms {
		if !form.mayHaveWritten(inv) {
			continue
		}
		tag, hasTag := form.normalTag(name)
		isEndless := hasTag && inv.Prefix != "" && form.namesOf(name, nil) == nil
		switch {
		case isEndless, form.isUnknown && form.proper.MatchString(name):
			invs = append(invs, all)
		case hasTag:
			tagged := all
			tagged.Tag, tagged.All = tag, false
			invs = append(invs, tagged)
		}
	}
	// The pattern may allow only another spelling. That is no reason for a rejection.
	if isOnlyOtherwiseKnown := len(invs) > before && inv.IsOneKey() && s.Pattern.Check(inv.Key) != nil; isOnlyOtherwiseKnown {
		return invs, nil
	}
	return append(invs, inv), nil
}
