package routes

import (
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"

	"github.com/ThreeDotsLabs/watermill/message"

	"github.com/settle/settle/internal/base/wire"
)

// plainEntry is a key in the metadata of a message that was a plain stream
// entry. The rest of its metadata are that entry's fields.
const plainEntry = "_settle_plain_entry"

var errMissing = errors.New("is missing or null")

// fields reads a message's fields by name.
type fields struct {
	msg *message.Message

	parsed     bool
	payload    []member
	payloadErr error
}

// A member is a name with its JSON text or, if not isJSON, its plain text.
type member struct {
	name, value string
	isJSON      bool
}

func (f *fields) lookup(name string) (string, error) {
	places := []func(string) (string, error){f.inPayload, f.inMetadata, f.wholePayload}
	_, plain := f.msg.Metadata[plainEntry]
	if plain {
		places[0], places[1] = places[1], places[0]
	}
	for _, place := range places {
		if value, err := place(name); err == nil {
			return value, nil
		} else if !errors.Is(err, errMissing) {
			return "", fmt.Errorf("field %s %w", name, err)
		}
	}
	if f.payloadErr != nil && !plain {
		return "", fmt.Errorf("field %s cannot be read: payload: %w", name, f.payloadErr)
	}
	return "", fmt.Errorf("field %s %w", name, errMissing)
}

func (f *fields) inPayload(name string) (string, error) {
	if !f.parsed && len(wire.Trim(f.msg.Payload)) > 0 {
		f.payload, f.payloadErr = membersOf(f.msg.Payload)
	}
	f.parsed = true
	return find(f.payload, name)
}

func (f *fields) inMetadata(name string) (string, error) {
	var members []member
	for _, key := range slices.Sorted(maps.Keys(f.msg.Metadata)) {
		members = append(members, member{name: key, value: f.msg.Metadata[key]})
	}
	return find(members, name)
}

func (f *fields) wholePayload(name string) (string, error) {
	if len(f.msg.Payload) == 0 {
		return "", errMissing
	}
	return find([]member{{name: wire.WatermillPayload, value: string(f.msg.Payload)}}, name)
}

// membersOf lists a JSON object's members, or an array's under their indexes.
func membersOf(data []byte) (members []member, err error) {
	var items []json.RawMessage
	data = wire.Trim(data)
	if len(data) > 0 && data[0] == '[' && json.Unmarshal(data, &items) == nil {
		for i, item := range items {
			members = append(members, member{strconv.Itoa(i), string(item), true})
		}
		return members, nil
	}
	err = wire.Members(data, func(name string, raw json.RawMessage) error {
		members = append(members, member{name, string(raw), true})
		return nil
	})
	return members, err
}

// find follows a dotted path. A name may itself hold dots: the longest wins.
func find(members []member, path string) (string, error) {
	for end := len(path); end > 0; end = strings.LastIndexByte(path[:end], '.') {
		m, err := named(members, path[:end])
		switch {
		case errors.Is(err, errMissing):
			continue
		case err != nil:
			return "", err
		case end < len(path):
			inner, err := membersOf([]byte(m.value))
			if err != nil {
				return "", fmt.Errorf("cannot be read: %s: %w", m.name, err)
			}
			return find(inner, path[end+1:])
		case m.isJSON:
			return wire.Scalar(json.RawMessage(m.value))
		}
		return m.value, nil
	}
	return "", errMissing
}

// named finds a member by its exact name or, failing that, in any letter case.
func named(members []member, name string) (found member, err error) {
	exact := slices.ContainsFunc(members, func(m member) bool { return m.name == name })
	seen := false
	for _, m := range members {
		if m.name != name && (exact || !strings.EqualFold(m.name, name)) {
			continue
		}
		if seen && m.value != found.value {
			return member{}, errors.New("is given twice with different values")
		}
		found, seen = m, true
	}
	if !seen || found.isJSON && found.value == "null" {
		return member{}, errMissing
	}
	return found, nil
}

// String shows the message to someone who reads the rejected stream. Watermill
// metadata is left out: it is where credentials travel.
func (f *fields) String() string {
	if _, plain := f.msg.Metadata[plainEntry]; !plain {
		return string(f.msg.Payload)
	}
	entry := maps.Clone(f.msg.Metadata)
	delete(entry, plainEntry)
	data, _ := json.Marshal(entry)
	return string(data)
}
