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
	Kinds    []Kind `json:"kinds"`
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
			forms = append(forms, sharedForm{f.target.Text().String(), f.target.Prefix != nil, f.kinds})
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
	set := new(Set)
	for _, shared := range forms {
		parsed, err := template.Parse(shared.Text)
		isNew := func(kind Kind) bool { return spellings[kind].proper == "" }
		if err != nil || len(parsed.Names()) != len(shared.Kinds) || slices.ContainsFunc(shared.Kinds, isNew) {
			return nil, fmt.Errorf("this release cannot read %.200q; upgrade the worker", text)
		}
		target := template.Target{Key: parsed}
		if shared.IsPrefix {
			target = template.Target{Prefix: parsed}
		}
		set.Forms = append(set.Forms, NewForm(target, func(hole string) Kind { return shared.Kinds[slices.Index(parsed.Names(), hole)] }))
	}
	return set, nil
}
