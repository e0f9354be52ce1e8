// Package wire reads invalidations as apps write them: the fields of a stream
// entry, or a JSON object. Names match in any letter case.
package wire

import (
	"cmp"
	"errors"
	"fmt"
	"regexp"
	"strings"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/text"
)

// ErrAbsent is one value for handlers and readers, so that a handler can pass on what it read.
var ErrAbsent = errors.New("the key has no value")

// ErrSeemsAbsent is an ErrAbsent that may be the word of a proxy, and not of the source.
var ErrSeemsAbsent = fmt.Errorf("%w", ErrAbsent)

// OwnTag begins the tags that Settle itself gives to keys. They count on every aggregate.
const OwnTag = "settle:"

// Fields that Watermill gives a stream entry.
const (
	WatermillUUID    = "_watermill_message_uuid"
	WatermillPayload = "payload"
)

type field uint8

const (
	aggregate field = iota
	key
	prefix
	all
	reason
	now
	traceParent
	tag
	unknown
)

var fieldNames = [unknown]string{"aggregate", "key", "prefix", "all", "reason", "now", "traceparent", "tag"}

var traceParentForm = regexp.MustCompile(`^[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}$`)

func fieldNamed(name string) field {
	name = strings.TrimSpace(name)
	for f, known := range fieldNames {
		if len(name) == len(known) && strings.EqualFold(name, known) {
			return field(f)
		}
	}
	return unknown
}

// fields collects the known fields of one event.
type fields struct {
	value    [unknown]string
	given    [unknown]bool
	tagFault error // matters only if the tag counts
}

func (fs *fields) set(f field, value string) error {
	if fs.given[f] && fs.value[f] != value {
		return fs.fault(f, fmt.Errorf("%s is given twice with different values; send one event for each", fieldNames[f]))
	}
	fs.value[f], fs.given[f] = value, true
	return nil
}

func (fs *fields) fault(f field, err error) error {
	if f != tag {
		return err
	}
	fs.tagFault, fs.given[tag] = err, true
	return nil
}

// HasTags reports whether an aggregate has tags. To any other, tag is one more unknown
// field, as it was before there were tags.
type HasTags func(aggregate string) bool

func (fs *fields) tagCounts(everything bool, hasTags HasTags) bool {
	if !fs.given[tag] || fs.given[key] || fs.given[prefix] || everything {
		return false
	}
	return fs.value[aggregate] == "" || strings.HasPrefix(fs.value[tag], OwnTag) || hasTags != nil && hasTags(fs.value[aggregate])
}

func (fs *fields) flag(f field) (bool, error) {
	switch strings.ToLower(strings.TrimSpace(fs.value[f])) {
	case "", "0", "false":
		return false, nil
	case "1", "true":
		return true, nil
	}
	return false, fmt.Errorf("%s is %.40q; write 1 or true", fieldNames[f], fs.value[f])
}

func (fs *fields) invalidation(hasTags HasTags) (event.Invalidation, error) {
	everything, allErr := fs.flag(all)
	urgent, nowErr := fs.flag(now)
	inv := event.Invalidation{
		Aggregate: fs.value[aggregate],
		Key:       fs.value[key],
		Prefix:    fs.value[prefix],
		// Every key begins with the empty prefix.
		All:    everything || fs.given[prefix] && fs.value[prefix] == "" && !fs.given[key],
		Reason: text.Cut(fs.value[reason], event.MaxReasonLen),
		Now:    urgent,
	}
	// Trace Context says to ignore a traceparent that is malformed.
	if fs.given[traceParent] && traceParentForm.MatchString(fs.value[traceParent]) {
		inv.TraceParent = fs.value[traceParent]
	}
	if fs.tagCounts(everything, hasTags) {
		inv.Tag = fs.value[tag]
		if err := cmp.Or(fs.tagFault, event.CheckTag(inv.Tag)); err != nil {
			return inv, err
		}
	}
	return inv, errors.Join(allErr, nowErr, inv.Validate())
}

// FromEntry reads an entry of the named aggregate's stream, given as names and
// values in turn.
func FromEntry(name string, pairs []string, hasTags HasTags) (event.Invalidation, error) {
	var (
		fs               fields
		payload          string
		watermill, plain bool
	)
	for i := 0; i+1 < len(pairs); i += 2 {
		switch f := fieldNamed(pairs[i]); {
		case f != unknown && f != aggregate:
			plain = plain || f == key || f == prefix || f == all
			if err := fs.set(f, pairs[i+1]); err != nil {
				return event.Invalidation{}, err
			}
		case pairs[i] == WatermillUUID:
			watermill = true
		case strings.EqualFold(pairs[i], WatermillPayload):
			payload = pairs[i+1]
		}
	}
	if !plain && (watermill || payload != "") {
		if err := fs.setJSON([]byte(payload)); err != nil {
			return event.Invalidation{}, fmt.Errorf("payload: %w", err)
		}
	}
	fs.value[aggregate] = name
	return fs.invalidation(hasTags)
}
