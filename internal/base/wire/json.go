package wire

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"mime"
	"strings"
	"unicode/utf8"

	"github.com/settle/settle/event"
)

// FromJSON reads one JSON object that names its aggregate.
func FromJSON(data []byte, hasTags HasTags) (event.Invalidation, error) {
	var fs fields
	if err := fs.setJSON(data); err != nil {
		return event.Invalidation{}, err
	}
	return fs.invalidation(hasTags)
}

// Trim drops the byte-order mark and the white space around a JSON text.
func Trim(data []byte) []byte {
	return bytes.TrimSpace(bytes.TrimPrefix(data, []byte("\uFEFF")))
}

func (fs *fields) setJSON(data []byte) error {
	return Members(data, func(name string, raw json.RawMessage) error {
		f := fieldNamed(name)
		if f == unknown || string(raw) == "null" {
			return nil
		}
		value, err := Scalar(raw)
		namesKeys := f == key || f == prefix || f == tag
		switch {
		case err != nil:
			return fs.fault(f, fmt.Errorf("%s %w", fieldNames[f], err))
		case namesKeys && (raw[0] == 't' || raw[0] == 'f'):
			return fs.fault(f, fmt.Errorf("%s is %s; write a string or a whole number", fieldNames[f], raw))
		case namesKeys && wasMended(raw, value):
			return fs.fault(f, fmt.Errorf("%s %.60s holds half of a surrogate pair; send whole characters", fieldNames[f], raw))
		}
		return fs.set(f, value)
	})
}

// wasMended reports whether decoding put U+FFFD where the JSON had none.
func wasMended(raw json.RawMessage, decoded string) bool {
	mended := strings.Count(decoded, "\uFFFD")
	return mended > 0 && mended > bytes.Count(raw, []byte("\uFFFD"))+bytes.Count(bytes.ToLower(raw), []byte(`\ufffd`))
}

// Members calls visit for each member of a JSON object, repeated names included.
func Members(data []byte, visit func(name string, raw json.RawMessage) error) error {
	data = Trim(data)
	// The decoder would replace bad bytes, and so change a key.
	if !utf8.Valid(data) {
		return errors.New("not valid UTF-8; send JSON in UTF-8")
	}
	if !json.Valid(data) {
		return fmt.Errorf("not valid JSON: %w", json.Unmarshal(data, new(struct{})))
	}
	if data[0] != '{' {
		return fmt.Errorf("%.40q is not a JSON object", data)
	}
	dec := json.NewDecoder(bytes.NewReader(data))
	if _, err := dec.Token(); err != nil {
		return err
	}
	for dec.More() {
		token, err := dec.Token()
		if err != nil {
			return err
		}
		var raw json.RawMessage
		if err := dec.Decode(&raw); err != nil {
			return err
		}
		name, _ := token.(string)
		if err := visit(name, raw); err != nil {
			return err
		}
	}
	return nil
}

// Scalar returns a JSON string, whole number or boolean as text. Numbers keep
// every digit. The error reads on from the value's name.
func Scalar(raw json.RawMessage) (string, error) {
	switch raw[0] {
	case '"':
		var s string
		err := json.Unmarshal(raw, &s)
		return s, err
	case 't', 'f':
		return string(raw), nil
	case '{', '[', 'n':
		return "", fmt.Errorf("is %.40q; write a string or a whole number", raw)
	}
	// 42.0 and 4.2e1 may or may not mean the key "42".
	if bytes.ContainsAny(raw, ".eE") {
		return "", fmt.Errorf("is the number %.40s; write a whole number or a string", raw)
	}
	return string(raw), nil
}

// IsJSON reports whether a content type is that of JSON.
func IsJSON(contentType string) bool {
	media, _, _ := mime.ParseMediaType(contentType)
	return media == "application/json" || strings.HasSuffix(media, "+json")
}
