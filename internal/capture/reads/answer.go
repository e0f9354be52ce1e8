// Package reads follows code by the statements that it reports.
//
// Statements that differ only in their arguments have one [Form], which PostgreSQL analyses once. A value gets a tag
// for each of its forms, and one for each row that a form's arguments ask for, whether or not there was such a row.
// The relay turns a changed row into the same tags.
package reads

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"strings"

	"github.com/settle/settle/internal/base/wire"
)

// MostReads bounds the statements of one rebuild.
const MostReads = 10_000

// A Read is one statement that code has run. Its arguments are users' data, and so is its text: keep them out of logs and errors.
type Read struct {
	SQL string `json:"sql"`
	// Args are strings, json.Numbers, booleans, nil, or lists of those. Anything else may equal any row.
	Args []any `json:"args"`
	// Those of the session, if it has told.
	Database   string `json:"database"`
	SearchPath string `json:"search_path"`
}

// ErrTooMany means that a rebuild has run more than MostReads statements.
var ErrTooMany = fmt.Errorf("it ran over %d statements", MostReads)

// ParseAnswer reads that of a followed endpoint. Its errors quote none of it.
func ParseAnswer(body []byte) (value json.RawMessage, reads []Read, err error) {
	const example = `{"value": …, "reads": [{"sql": …, "args": […]}]}`
	var answer struct {
		Value json.RawMessage
		Reads *[]json.RawMessage
	}
	err = json.Unmarshal(wire.Trim(body), &answer)
	syntax, isBroken := errors.AsType[*json.SyntaxError](err)
	switch {
	case isBroken:
		return nil, nil, fmt.Errorf("the answer is not JSON, at byte %d of %d; it must be %s", syntax.Offset, len(body), example)
	case err != nil:
		return nil, nil, errors.New("the answer is not of the form " + example)
	case answer.Reads == nil:
		return nil, nil, errors.New(`the answer has no "reads"; await record and send all that it returns, which is ` + example)
	case answer.Value == nil:
		return nil, nil, errors.New(`the answer has no "value"; for a key that has none, send null`)
	case len(*answer.Reads) > MostReads:
		return nil, nil, ErrTooMany
	}

	reads = make([]Read, len(*answer.Reads))
	for i, text := range *answer.Reads {
		decoder := json.NewDecoder(bytes.NewReader(text))
		decoder.UseNumber()
		if err := decoder.Decode(&reads[i]); err != nil || strings.TrimSpace(reads[i].SQL) == "" {
			return nil, nil, fmt.Errorf(`reads[%d] of the answer must have "sql", a text, and may have "args", a list`, i)
		}
	}
	return answer.Value, reads, nil
}
