package handlers

import (
	"encoding/json"
	"errors"
	"fmt"
	"html"
	"mime"
	"net/url"
	"strings"

	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/base/wire"
)

// A bodyTemplate is a request's body with holes. Its errors never quote it, since it may hold a secret.
type bodyTemplate struct {
	text   template.Template
	escape func(string) string
}

func parseBody(text, contentType string) (*bodyTemplate, error) {
	parsed, err := template.Parse(text)
	if err != nil {
		return nil, err
	}
	body := &bodyTemplate{text: parsed}
	switch media, _, _ := mime.ParseMediaType(contentType); {
	case wire.IsJSON(contentType):
		body.escape = func(value string) string {
			quoted := appendString(nil, []byte(value))
			return string(quoted[1 : len(quoted)-1])
		}
		// Outside a string, a key could add to the structure.
		if sample, _ := parsed.Fill(func(string) (string, error) { return "?", nil }); !json.Valid([]byte(sample)) {
			return nil, errors.New(`it is not valid JSON; put each hole inside quotes, as in "{key}"`)
		}
	case media == "application/x-www-form-urlencoded":
		body.escape = url.QueryEscape
	case media == "text/html", strings.HasSuffix(media, "/xml"), strings.HasSuffix(media, "+xml"):
		body.escape = html.EscapeString
	case media == "text/plain", len(parsed.Names()) == 0:
		body.escape = func(value string) string { return value }
	default:
		return nil, fmt.Errorf("there is no known way to escape a hole in %.60q; send JSON, a form, XML or text/plain", media)
	}
	return body, nil
}

func (b *bodyTemplate) fill(req Request) ([]byte, error) {
	if b == nil {
		return nil, nil
	}
	others := map[string]string{"aggregate": req.Aggregate, "reason": req.Reason}
	filled, err := b.text.Fill(func(name string) (string, error) {
		value, err := template.FromKey(req.Key, req.Groups)(name)
		if other, isOther := others[name]; err != nil && isOther {
			value, err = other, nil
		}
		return b.escape(value), err
	})
	return []byte(filled), err
}
