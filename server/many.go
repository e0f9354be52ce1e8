package server

import (
	"bufio"
	"encoding/json"
	"io"
	"net/http"
	"strings"
	"time"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/base/wire"
)

// A listedValue is one entry of the answer to POST /v1/values.
type listedValue struct {
	Aggregate string    `json:"aggregate"`
	Key       string    `json:"key"`
	Status    int       `json:"status"` // that a read of it alone would have
	Version   int64     `json:"version,omitempty"`
	BuiltAt   time.Time `json:"built_at,omitzero"`
	Stale     *bool     `json:"stale,omitempty"`
	AsOf      time.Time `json:"as_of,omitzero"`
	Unproved  string    `json:"unproved,omitempty"` // why, if it is
	Error     *problem  `json:"error,omitempty"`
	wire.Value
}

func (s *Server) values(w http.ResponseWriter, r *http.Request) {
	results, who, err := s.readMany(w, r)
	if err != nil {
		s.fail(w, r, err)
		return
	}
	size := 0
	for _, result := range results {
		size += len(result.Value.Data)
	}
	_ = http.NewResponseController(w).SetWriteDeadline(writeDeadline(size))
	w.Header().Set("Content-Type", "application/json")
	w.Header().Set("Cache-Control", "no-store")
	w.Header().Add("Vary", "Accept-Encoding")
	// One at a time, so that the answer is never held whole.
	write := func(w io.Writer) {
		out := bufio.NewWriterSize(w, 32<<10)
		_, _ = out.WriteString(`{"values":[`)
		for i, result := range results {
			if i > 0 {
				_ = out.WriteByte(',')
			}
			_ = json.NewEncoder(out).Encode(who.list(result)) //nolint:errchkjson // the caller has gone
		}
		_, _ = out.WriteString("]}\n")
		_ = out.Flush()
	}
	// This answer is no one else's, so it is compressed only where that is sure to pay.
	if size < 16*leastCompressed || !acceptsGzip(r) {
		write(w)
		return
	}
	w.Header().Set("Content-Encoding", "gzip")
	withGzip(w, write)
}

func (who caller) list(result client.Result) listedValue {
	value := result.Value
	listed := listedValue{Aggregate: result.Aggregate, Key: result.Key, Status: http.StatusOK, Version: value.Version, BuiltAt: value.BuiltAt}
	if value.Version != 0 {
		listed.Stale, listed.AsOf = &value.Stale, value.AsOf
	}
	if value.Unproved != nil {
		listed.Unproved = who.reasonOf(value.Unproved)
	}
	if result.Err != nil {
		listed.Error = new(problemOf(who.discreetly(result.Err)))
		listed.Status = listed.Error.Status
	} else {
		listed.Value = wire.ValueOf(value.ContentType, value.Data)
	}
	return listed
}

// readMany returns a result for each key. An error concerns the whole request.
func (s *Server) readMany(w http.ResponseWriter, r *http.Request) (results []client.Result, who caller, err error) {
	if who, err = s.identify(r); err != nil {
		return nil, who, err
	}
	o, err := readOptionsOf(r)
	if err != nil {
		return nil, who, err
	}
	refs, err := readRefs(w, r)
	if err != nil {
		return nil, who, err
	}
	var admitted []client.Ref
	for _, ref := range refs {
		err := who.admit(Access{Action: Read, Aggregate: ref.Aggregate, Key: ref.Key}, o.publicWillDo())
		results = append(results, client.Result{Ref: ref, Err: err})
		if err == nil {
			admitted = append(admitted, ref)
		}
	}

	_ = http.NewResponseController(w).SetWriteDeadline(writeDeadline(0).Add(o.wait))
	ctx, cancel, opts := o.apply(r.Context())
	defer cancel()
	read, err := s.client.GetMany(ctx, admitted, opts...)
	for i := 0; i < len(results) && err == nil; i++ {
		if results[i].Err == nil {
			results[i], read = read[0], read[1:]
			s.countRead(results[i].Aggregate, results[i].Value, results[i].Err)
		}
	}
	return results, who, err
}

func readRefs(w http.ResponseWriter, r *http.Request) (refs []client.Ref, err error) {
	body, err := readBody(w, r)
	if err != nil {
		return nil, err
	}
	var request struct{ Keys *[]string }
	if !decodeBody(body, &request) || request.Keys == nil {
		return nil, problemInvalid.with(`send a JSON object in UTF-8, such as {"keys": ["AGG/KEY", "AGG/KEY"]}`)
	}
	if len(*request.Keys) > client.MaxGetMany {
		return nil, problemTooLarge.with("%d keys are over the limit of %d; split them", len(*request.Keys), client.MaxGetMany)
	}
	for _, named := range *request.Keys {
		aggregate, key, _ := strings.Cut(named, "/")
		refs = append(refs, client.Ref{Aggregate: aggregate, Key: key})
	}
	return refs, nil
}
