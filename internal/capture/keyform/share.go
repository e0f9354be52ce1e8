package keyform

import (
	"encoding/json"
	"fmt"
	"slices"

	"github.com/settle/settle/internal/base/template"
)

// A sharedForm is a Form as a relay tells it to the workers of other processes.
type sharedForm struct {
	Text     string `json:"text"`
	IsPrefix bool   `json:"prefix,omitempty"`
	IsTag    bool   `json:"tag,omitempty"`
	Kinds    []Kind `json:"kinds"`
}

func (f Form) shared() sharedForm {
	return sharedForm{f.target.Text().String(), f.target.Prefix != nil, f.target.Tag != nil, f.kinds}
}

// A sharedSet is a whole Set, as a relay tells it to the relays of other files.
type sharedSet struct {
	Pattern  string            `json:"pattern,omitempty"`
	Forms    []sharedForm      `json:"forms,omitempty"`
	Compared map[string][]Kind `json:"compared,omitempty"`
}

// MarshalJSON leaves out nothing.
func (s *Set) MarshalJSON() ([]byte, error) {
	shared := sharedSet{Pattern: s.Pattern.Source(), Compared: map[string][]Kind{}}
	for name, kinds := range s.Compared {
		shared.Compared[name] = slices.Sorted(slices.Values(kinds))
	}
	for _, f := range s.Forms {
		shared.Forms = append(shared.Forms, f.shared())
	}
	return json.Marshal(shared)
}

// UnmarshalJSON reads what MarshalJSON has written.
func (s *Set) UnmarshalJSON(text []byte) (err error) {
	var shared sharedSet
	if err := json.Unmarshal(text, &shared); err != nil {
		return err
	}
	if s.Pattern, err = template.ParsePattern(shared.Pattern); err != nil {
		return err
	}
	s.Compared = shared.Compared
	s.Forms, err = parseForms(shared.Forms)
	return err
}

// Share returns the Forms as text for [ParseShared], or "" if they ask nothing of a worker. It leaves out
// Compared and the forms of tags, which only a followed query has: its workers have a relay of their own.
func (s *Set) Share() string {
	if s == nil {
		return ""
	}
	var (
		forms   []sharedForm
		matters bool
	)
	for _, f := range s.Forms {
		if f.target.Tag == nil {
			forms = append(forms, f.shared())
			matters = matters || slices.ContainsFunc(f.kinds, func(kind Kind) bool { return kind != Exact && kind != Unknown })
		}
	}
	if !matters {
		return ""
	}
	text, _ := json.Marshal(forms) //nolint:errchkjson // texts always encode
	return string(text)
}

// ParseShared reads what Share has written.
func ParseShared(text string) (*Set, error) {
	var forms []sharedForm
	if err := json.Unmarshal([]byte(text), &forms); err != nil {
		return nil, err
	}
	parsed, err := parseForms(forms)
	if err != nil {
		return nil, err
	}
	return &Set{Forms: parsed}, nil
}

func parseForms(list []sharedForm) (forms []Form, err error) {
	for _, shared := range list {
		parsed, err := template.Parse(shared.Text)
		isNew := func(kind Kind) bool { return spellings[kind].proper == "" }
		if err != nil || len(parsed.Names()) != len(shared.Kinds) || slices.ContainsFunc(shared.Kinds, isNew) {
			return nil, fmt.Errorf("this release cannot read %.200q; upgrade the worker", fmt.Sprint(shared))
		}
		target := template.Target{Key: parsed}
		if shared.IsPrefix {
			target = template.Target{Prefix: parsed}
		} else if shared.IsTag {
			target = template.Target{Tag: parsed}
		}
		forms = append(forms, NewForm(target, func(hole string) Kind { return shared.Kinds[slices.Index(parsed.Names(), hole)] }))
	}
	return forms, nil
}
