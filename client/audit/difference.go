package audit

import (
	"bytes"
	"encoding/json"
	"fmt"
	"strings"

	"github.com/settle/settle/internal/base/text"
	"github.com/settle/settle/internal/base/wire"
	"github.com/settle/settle/internal/store/values"
)

const (
	mostDifferences = 5
	mostShown       = 60 // bytes of one value
)

// difference says how the source's value differs from the stored one, if it does.
func difference(stored, source *values.Value) string {
	switch {
	case stored.Absent && !source.Absent:
		return "stored as absent, but the source has a value"
	case source.Absent && !stored.Absent:
		return "stored with a value, but the source has none"
	case stored.ContentType != source.ContentType:
		return fmt.Sprintf("content type: stored %q, source %q", stored.ContentType, source.ContentType)
	case bytes.Equal(stored.Data, source.Data):
		return ""
	}
	if wire.IsJSON(stored.ContentType) && json.Valid(stored.Data) && json.Valid(source.Data) {
		if found := appendDifferences(nil, "$", wire.Trim(stored.Data), wire.Trim(source.Data)); len(found) > 0 {
			return strings.Join(found, "; ")
		}
	}
	at := 0
	for at < len(stored.Data) && at < len(source.Data) && stored.Data[at] == source.Data[at] {
		at++
	}
	from := max(at-mostShown/3, 0)
	return fmt.Sprintf("at byte %d: stored %.*q, source %.*q", at, mostShown, stored.Data[from:], mostShown, source.Data[from:])
}

// appendDifferences compares two JSON values, either of which is nil if it is missing.
func appendDifferences(found []string, path string, stored, source json.RawMessage) []string {
	const deepest = 200 // bytes of a path; each level parses its values anew
	if len(found) == mostDifferences || bytes.Equal(stored, source) {
		return found
	}
	areContainers := stored != nil && source != nil && stored[0] == source[0] && (stored[0] == '{' || stored[0] == '[')
	if !areContainers || len(path) > deepest {
		return append(found, fmt.Sprintf("%s: stored %s, source %s", path, show(stored), show(source)))
	}
	storedSteps, storedParts := partsOf(stored)
	sourceSteps, sourceParts := partsOf(source)
	for _, step := range storedSteps {
		found = appendDifferences(found, path+step, storedParts[step], sourceParts[step])
	}
	for _, step := range sourceSteps {
		if storedParts[step] == nil {
			found = appendDifferences(found, path+step, nil, sourceParts[step])
		}
	}
	return found
}

// partsOf returns the parts of a valid object or array, by their step of a path.
func partsOf(container json.RawMessage) (steps []string, parts map[string]json.RawMessage) {
	parts = map[string]json.RawMessage{}
	add := func(step string, part json.RawMessage) { steps, parts[step] = append(steps, step), part }
	var items []json.RawMessage
	if json.Unmarshal(container, &items) == nil {
		for i, item := range items {
			add(fmt.Sprintf("[%d]", i), item)
		}
		return steps, parts
	}
	_ = wire.Members(container, func(name string, member json.RawMessage) error {
		add("."+text.Cut(name, mostShown), member)
		return nil
	})
	return steps, parts
}

func show(value json.RawMessage) string {
	switch {
	case value == nil:
		return "nothing"
	case len(value) > mostShown:
		return text.Cut(string(value), mostShown) + "…"
	}
	return string(value)
}
