package handlers

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"

	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/base/wire"
)

// groupOf keeps together the keys that have one URL.
func (h *httpHandler) groupOf(req Request) string {
	target, _ := h.url.fill(template.FromKey(req.Key, req.Groups)) // call reports a fault
	return target
}

func (h *httpHandler) runBatch(ctx context.Context, reqs []Request) (map[string]Answer, error) {
	body, err := json.Marshal(map[string][]string{"keys": keysOf(reqs)})
	if err != nil {
		return nil, err
	}
	whole, err := h.call(ctx, reqs[0], h.headerOf(reqs[0]), body)
	switch {
	case errors.Is(err, ErrAbsent): // that is said of the endpoint, not of its keys
		return nil, h.failure(errors.New("the batch endpoint was not found"))
	case err != nil:
		return nil, err
	case whole.Changed:
		return answerEach(reqs, func(string) (Result, error) { return whole, nil }), nil
	}

	values := map[string]json.RawMessage{}
	err = wire.Members(whole.Data, func(key string, value json.RawMessage) error {
		values[key] = value
		return nil
	})
	if err != nil { // which would quote the response
		return nil, h.failure(fmt.Errorf("the answer to a batch, of %d bytes, is not a JSON object", len(whole.Data)))
	}
	return answerEach(reqs, func(key string) (Result, error) {
		if value := values[key]; value != nil && string(value) != "null" {
			return Result{Data: value, ContentType: contentJSON, Tags: whole.Tags}, nil
		}
		return Result{Tags: whole.Tags}, ErrAbsent
	}), nil
}
