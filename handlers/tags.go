package handlers

import (
	"encoding/json"
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/wire"
)

// tagsOf reads a response's Settle-Tags. A proxy may have joined several with commas.
func tagsOf(header http.Header) []string {
	isSeparator := func(r rune) bool { return r == ' ' || r == '\t' || r == ',' }
	return slices.Collect(strings.FieldsFuncSeq(strings.Join(header.Values("Settle-Tags"), " "), isSeparator))
}

// addTags adds those of the current row to a draft.
func (r *rowReader) addTags(d *draft) error {
	if r.cells[r.tags] == nil {
		return nil
	}
	c, err := r.columns[r.tags].read(r.cells[r.tags])
	if err != nil {
		return err
	}
	tags, err := splitTags(strings.TrimSpace(string(c.data)))
	if err != nil {
		return Permanent(fmt.Errorf("the tags in column %q: %w", r.columns[r.tags].name, err))
	}
	// Many rows may repeat a few tags.
	d.Tags = append(d.Tags, tags...)
	if len(d.Tags) > 2*event.MaxTags {
		d.Tags = slices.Compact(slices.Sorted(slices.Values(d.Tags)))
		if len(d.Tags) > event.MaxTags {
			return Permanent(fmt.Errorf("the rows have more than the limit of %d tags; use broader ones", event.MaxTags))
		}
	}
	return nil
}

var (
	arrayElement = regexp.MustCompile(`"((?:[^"\\]|\\.)*)"|[^{},"]+`)
	escaped      = regexp.MustCompile(`\\(.)`)
)

// splitTags reads a JSON array, an array as PostgreSQL writes it, or words.
func splitTags(text string) (tags []string, err error) {
	switch {
	case strings.HasPrefix(text, "["):
		var items []json.RawMessage
		err = json.Unmarshal([]byte(text), &items)
		for _, item := range items {
			if err == nil && string(item) != "null" {
				tags = append(tags, "")
				tags[len(tags)-1], err = wire.Scalar(item)
			}
		}
		return tags, err
	case strings.HasPrefix(text, "{"):
		for _, match := range arrayElement.FindAllStringSubmatch(text, -1) {
			if match[0][0] == '"' {
				tags = append(tags, escaped.ReplaceAllString(match[1], "$1"))
			} else if match[0] != "NULL" {
				tags = append(tags, match[0])
			}
		}
		return tags, nil
	}
	return strings.Fields(text), nil
}
