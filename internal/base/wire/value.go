package wire

import (
	"encoding/json"
	"unicode/utf8"
)

// A Value carries any bytes in JSON without loss.
type Value struct {
	ContentType string          `json:"content_type,omitempty"`
	Value       json.RawMessage `json:"value,omitempty"` // JSON as it is, text as a string
	Base64      []byte          `json:"value_base64,omitempty"`
}

// ValueOf returns the Value of data.
func ValueOf(contentType string, data []byte) Value {
	v := Value{ContentType: contentType}
	switch {
	case !utf8.Valid(data):
		v.Base64 = data
	case IsJSON(contentType) && json.Valid(data):
		v.Value = data
	default:
		v.Value, _ = json.Marshal(string(data))
	}
	return v
}
