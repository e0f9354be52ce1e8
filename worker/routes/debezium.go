package routes

import (
	"cmp"
	"encoding/json"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/template"
)

// A change is an entry that Debezium Server has written: one field named by the row's
// key or, in its extended format, the fields key and value.
type change struct {
	op     string   // empty for a tombstone, a heartbeat and the like
	fields []member // of its envelope
	key    []member // the columns of the row's own key

	// mayHoldDefaults says that its source has lately logged only the own key of an old row.
	mayHoldDefaults bool
}

// nullValue is what Debezium writes for a key or a value that is not there.
const nullValue = "default"

func changeOf(msg *message.Message) (c change, isChange bool) {
	key, value, ok := keyAndValue(msg.Metadata)
	if !ok {
		return c, false
	}
	hasItsKey := key == nullValue || strings.HasPrefix(key, "{") && json.Valid([]byte(key))
	if value == nullValue {
		return c, hasItsKey
	}
	c.fields, c.key = withoutSchema(value), withoutSchema(key)
	if has(c.fields, "op") && (has(c.fields, "before") || has(c.fields, "after") || has(c.fields, "source")) {
		c.op, _ = find(c.fields, "op")
		return c, true
	}
	isHeartbeat := len(c.fields) == 1 && has(c.fields, "ts_ms")
	isAboutNoRow := isHeartbeat || has(c.fields, "tableChanges") || has(c.fields, "status") && has(c.fields, "data_collections")
	if !isAboutNoRow && len(msg.Metadata) == 2 {
		c.op = flattened
	}
	return c, hasItsKey && (isAboutNoRow || c.op == flattened)
}

func withoutSchema(text string) []member {
	members, _ := membersOf([]byte(text))
	if payload, err := named(members, "payload"); err == nil && has(members, "schema") {
		members, _ = membersOf([]byte(payload.value))
	}
	return members
}

// flattened is the op of a row that a transformation has taken out of its envelope.
const flattened = "flattened"

func keyAndValue(entry message.Metadata) (key, value string, ok bool) {
	if _, isPlain := entry[plainEntry]; !isPlain {
		return "", "", false
	}
	if value, isExtended := entry["value"]; isExtended && entry["key"] != "" {
		return entry["key"], value, true
	}
	for name, text := range entry {
		if name != plainEntry {
			key, value = name, text
		}
	}
	return key, value, len(entry) == 2 && !strings.EqualFold(key, "payload")
}

func has(members []member, name string) bool {
	return slices.ContainsFunc(members, func(m member) bool { return m.name == name })
}

func (c change) isPassedOver() bool { return c.op == "" || c.op == "m" }

// imagePath matches a hole that names a column of the row, with or without the wrappers around the envelope.
var imagePath = regexp.MustCompile(`^(?:value\.)?(?:payload\.)?(?:(before|after)\.)?(.*)$`)

// filler looks in the envelope first. Unless image is empty, it takes columns from that one, whichever they name.
func (c change) filler(other template.Filler, image string) template.Filler {
	return func(name string) (string, error) {
		parts := imagePath.FindStringSubmatch(name)
		if parts == nil {
			return other(name)
		}
		path := parts[2]
		if parts[1] != "" {
			path = cmp.Or(image, parts[1]) + "." + path
		}
		value, err := find(c.fields, path)
		if errors.Is(err, errMissing) && parts[1] == "" {
			return other(name)
		} else if err != nil {
			return "", fmt.Errorf("field %s %w", name, err)
		}
		return value, nil
	}
}

// reach fills a target from the old row and from the new, as a trigger does. Where the entry
// does not say which key the row has left, it reaches all.
func (c change) reach(target template.Target, other template.Filler, reach func(template.Filler) ([]event.Invalidation, error)) (found []event.Invalidation, err error) {
	switch c.op {
	case "t":
		return []event.Invalidation{target.Everything()}, nil
	case flattened:
		found, err = reach(c.filler(other, ""))
	default:
		found, err = c.reachFromImages(target, other, reach)
	}
	if c.hidesOldKey(target) {
		found = append(found, target.Everything())
	}
	return slices.Compact(found), err
}

func (c change) reachFromImages(target template.Target, other template.Filler, reach func(template.Filler) ([]event.Invalidation, error)) (found []event.Invalidation, err error) {
	for _, image := range []string{"before", "after"} {
		row, err := named(c.fields, image)
		if err != nil {
			continue
		}
		more, err := reach(c.filler(other, image))
		switch {
		case err == nil:
			found = append(found, more...)
		case !errors.Is(err, errMissing), image == "after" && !hasColumns(row, target):
			return found, err
		}
	}
	return found, nil
}

// hasColumns tells a NULL, which names no key, from a misspelt column.
func hasColumns(row member, target template.Target) bool {
	columns, _ := membersOf([]byte(row.value))
	return !slices.ContainsFunc(target.Names(), func(name string) bool {
		parts := imagePath.FindStringSubmatch(name)
		return parts == nil || indexOf(columns, strings.Split(parts[2], ".")[0]) < 0
	})
}
