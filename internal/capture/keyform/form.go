package keyform

import (
	"cmp"
	"fmt"
	"regexp"
	"strings"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/base/text"
	"github.com/settle/settle/internal/base/wire"
)

// A Form is one way in which triggers name an aggregate's keys: a target, and the kind of each of its holes.
type Form struct {
	target          template.Target
	kinds           []Kind // of the holes, in order
	skeleton        string // the same for forms that differ only in their holes
	proper, similar *regexp.Regexp
	isLoose         bool // some kind has several proper spellings
	isUnknown       bool // some kind is, so there is no telling which keys a name stands for
}

// NewForm returns the Form of a target whose key, prefix or tag has holes of these kinds.
func NewForm(target template.Target, kindOf func(hole string) Kind) Form {
	f := Form{target: target}
	var proper, similar strings.Builder
	for _, part := range target.Text() {
		proper.WriteString(regexp.QuoteMeta(part.Text))
		similar.WriteString(regexp.QuoteMeta(part.Text))
		f.skeleton += part.Text
		if part.Name != "" {
			kind := kindOf(part.Name)
			s := spellings[kind]
			f.kinds, f.skeleton = append(f.kinds, kind), f.skeleton+"\x00"
			f.isLoose, f.isUnknown = f.isLoose || kind.IsLoose(), f.isUnknown || kind == Unknown
			proper.WriteString("(" + s.proper + ")")
			similar.WriteString("(" + cmp.Or(s.similar, s.proper) + ")")
		}
	}
	f.proper, f.similar = regexp.MustCompile(`\A`+proper.String()+`\z`), regexp.MustCompile(`\A`+similar.String()+`\z`)
	return f
}

// IsUnknown reports whether a hole is of a type that is not known, so that the form's changes reach all keys.
func (f Form) IsUnknown() bool { return f.isUnknown }

// mayHaveWritten reports whether inv is of the form's own sort: a key, a prefix or a tag.
func (f Form) mayHaveWritten(inv event.Invalidation) bool {
	return (f.target.Prefix != nil) == (inv.Prefix != "") && (f.target.Tag != nil) == (inv.Tag != "")
}

// namesOf returns the texts by which the form's triggers would have to name a key that has these tags.
func (f Form) namesOf(key string, tags []string) (names []string) {
	parts := f.target.Text()
	switch {
	case f.target.Tag != nil:
		return tags
	case f.target.Prefix == nil:
		return []string{key}
	case parts[len(parts)-1].Name != "":
		return nil // there is no telling where the prefix ends
	}
	for end := range len(key) + 1 {
		if strings.HasSuffix(key[:end], parts[len(parts)-1].Text) {
			names = append(names, key[:end])
		}
	}
	return names
}

// normalTag returns the tag that all spellings of a name share, if it is of this form.
func (f Form) normalTag(name string) (tag string, isOfForm bool) {
	if !f.isLoose {
		return "", false
	}
	holes := f.proper.FindStringSubmatch(name)
	if holes == nil {
		return "", false
	}
	tag, holes, kinds := wire.OwnTag+"~", holes[1:], f.kinds
	for _, part := range f.target.Text() {
		tag += Fold(part.Text) // all is folded, so that it does not matter where a text was taken to end
		if part.Name != "" {
			tag, holes, kinds = tag+kinds[0].Normal(holes[0]), holes[1:], kinds[1:]
		}
	}
	return text.Cut(tag, event.MaxTagLen), true
}

// misspelling says why triggers of this form would never write a name that the database takes for one of theirs.
func (f Form) misspelling(name string) error {
	if f.proper.MatchString(name) {
		return nil
	}
	holes := f.similar.FindStringSubmatch(name)
	if holes == nil {
		return nil
	}
	for i, kind := range f.kinds {
		if err := kind.Check(holes[i+1]); err != nil {
			return err
		}
	}
	return nil
}

// Check returns an error that matches event.ErrInvalid unless text is proper.
func (k Kind) Check(text string) error {
	if k.IsProper(text) {
		return nil
	}
	return misspelled(fmt.Sprintf("%.80q is not how triggers write a column of type %s, so its value would never be invalidated; write it like %s", text, k, spellings[k].example))
}

type misspelled string

func (e misspelled) Error() string      { return string(e) }
func (misspelled) Is(target error) bool { return target == event.ErrInvalid }
