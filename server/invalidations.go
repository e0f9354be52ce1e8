package server

import (
	"bytes"
	"cmp"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"unicode/utf8"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/wire"
	"github.com/settle/settle/internal/store/delivery"
	"github.com/settle/settle/internal/store/fleet"
)

const (
	maxPostEvents = 10_000
	maxPostBytes  = 4 << 20
)

func (s *Server) invalidate(w http.ResponseWriter, r *http.Request) {
	invs, err := s.admitted(w, r)
	var receipts []event.Receipt
	if err == nil {
		receipts, err = s.client.Emit(r.Context(), invs...)
	}
	if err != nil {
		s.fail(w, r, err)
		return
	}
	writeJSON(w, http.StatusAccepted, struct {
		Receipts []event.Receipt `json:"receipts"`
	}{append([]event.Receipt{}, receipts...)})
}

// admitted returns the request's invalidations if every one is valid and allowed.
func (s *Server) admitted(w http.ResponseWriter, r *http.Request) ([]event.Invalidation, error) {
	who, err := s.identify(r)
	if err == nil && s.opts.Authorize == nil {
		err = who.may(Access{Action: Invalidate}) // before a stranger's body is read
	}
	if err != nil {
		return nil, err
	}
	objects, err := readObjects(w, r)
	if err != nil {
		return nil, err
	}
	hasTags := func(aggregate string) bool {
		known, err := s.catalog.find(r.Context(), aggregate, who.came)
		return err != nil || known != nil && known.hasTags // admit meets the same error
	}
	invs := make([]event.Invalidation, len(objects))
	for i, object := range objects {
		inv, err := wire.FromJSON(object, hasTags)
		if err != nil {
			err = problemInvalid.with("%v", err)
		} else {
			err = who.admitInvalidation(inv)
		}
		if p, ok := errors.AsType[problem](err); ok && len(objects) > 1 {
			err = p.with("event %d of %d: %s; none was sent", i+1, len(objects), p.Detail)
		}
		if err != nil {
			return nil, err
		}
		inv.TraceParent = cmp.Or(inv.TraceParent, r.Header.Get("Traceparent"))
		invs[i] = inv
	}
	return invs, nil
}

func (who caller) admitInvalidation(inv event.Invalidation) error {
	if !delivery.IsForAllTagged(inv) {
		return who.admit(Access{Action: Invalidate, Aggregate: inv.Aggregate, Key: inv.Key, Prefix: inv.Prefix, All: inv.All || inv.Tag != ""}, false)
	}
	if who.trusted {
		return nil
	}
	tagged, err := fleet.Tagged(who.request.Context(), who.server.store)
	if len(tagged) == 0 {
		tagged = []string{""} // so that a stranger is refused all the same
	}
	for _, aggregate := range tagged {
		err = cmp.Or(err, who.may(Access{Action: Invalidate, Aggregate: aggregate, All: true}))
	}
	return err
}

// readObjects reads a body of one JSON value, or an array of them.
func readObjects(w http.ResponseWriter, r *http.Request) ([]json.RawMessage, error) {
	body, err := readBody(w, r)
	if err != nil {
		return nil, err
	}
	body = wire.Trim(body)
	if !bytes.HasPrefix(body, []byte("[")) || !json.Valid(body) {
		return []json.RawMessage{body}, nil // wire names whatever is wrong with it
	}

	// One at a time, so that a million tiny elements are refused before they are held.
	var objects []json.RawMessage
	dec := json.NewDecoder(bytes.NewReader(body))
	for _, err = dec.Token(); err == nil && dec.More(); err = dec.Decode(&objects[len(objects)-1]) {
		objects = append(objects, nil)
		if len(objects) > maxPostEvents {
			return nil, problemTooLarge.with("the array is over the limit of 10,000 events; split it")
		}
	}
	return objects, err
}

func readBody(w http.ResponseWriter, r *http.Request) ([]byte, error) {
	tooLarge := problemTooLarge.with("the body is over the limit of 4 MiB (%d bytes); split it", maxPostBytes)
	if r.ContentLength > maxPostBytes {
		return nil, tooLarge
	}
	body, err := io.ReadAll(http.MaxBytesReader(w, r.Body, maxPostBytes))
	if _, over := errors.AsType[*http.MaxBytesError](err); over {
		return nil, tooLarge
	} else if err != nil {
		return nil, problemInvalid.with("the body broke off: %v", err)
	}
	return body, nil
}

// decodeBody reports whether body is JSON in UTF-8 that fits into.
func decodeBody[T any](body []byte, into *T) bool {
	body = wire.Trim(body)
	return utf8.Valid(body) && json.Unmarshal(body, into) == nil
}
