package delivery

import (
	"context"
	"strconv"

	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
)

// An Entry is one event as it stands in the stream.
type Entry struct {
	ID     state.ID
	Fields []string // names and values in turn
}

// Size returns the bytes of the entry's fields.
func (e Entry) Size() (bytes int) {
	for _, field := range e.Fields {
		bytes += len(field)
	}
	return bytes
}

// Count returns how many identical invalidations the entry stands for.
func (e Entry) Count() int {
	if n := len(e.Fields); n > 2 && e.Fields[n-2] == countField {
		count, _ := strconv.ParseInt(e.Fields[n-1], 10, 32)
		return max(int(count), 1)
	}
	return 1
}

// Hops returns how many aggregates have passed the entry's change on unbuilt.
func (e Entry) Hops() int {
	if len(e.Fields) > 2 && e.Fields[0] == hopsField {
		hops, _ := strconv.ParseUint(e.Fields[1], 10, 8)
		return int(hops)
	}
	return 0
}

// Range returns up to count of a stream's entries. The typed call would build a map for each, and lose repeated fields.
func Range(ctx context.Context, s *store.Store, stream, from, to string, count int) ([]Entry, error) {
	list, err := s.Redis().Do(ctx, "xrange", stream, from, to, "count", count).Slice()
	return ParseEntries(list), err
}

// ParseEntries reads entries as Redis lists them.
func ParseEntries(list []any) []Entry {
	parsed := make([]Entry, 0, len(list))
	texts := make([]string, 0, 2*len(list))
	for _, item := range list {
		pair, _ := item.([]any)
		if len(pair) != 2 {
			continue
		}
		idText, _ := pair[0].(string)
		id, _ := state.ParseID(idText)
		fields, _ := pair[1].([]any)
		start := len(texts)
		for _, field := range fields {
			text, _ := field.(string)
			texts = append(texts, text)
		}
		parsed = append(parsed, Entry{ID: id, Fields: texts[start:len(texts):len(texts)]})
	}
	return parsed
}
