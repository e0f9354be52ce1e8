package server

import (
	"errors"
	"net/http"
	"strconv"

	"github.com/settle/settle/internal/ops"
)

func (s *Server) status(w http.ResponseWriter, r *http.Request) {
	status, err := ops.New(s.store).Status(r.Context())
	answerOperator(s, w, r, status, err)
}

func (s *Server) inspect(w http.ResponseWriter, r *http.Request, aggregate, key string) {
	aggregate, key, err := s.subject(r, aggregate, key)
	if err != nil {
		s.fail(w, r, err)
		return
	}
	found, err := ops.New(s.store).Inspect(r.Context(), aggregate, key)
	answerOperator(s, w, r, found, err)
}

func (s *Server) failing(w http.ResponseWriter, r *http.Request, aggregate string) {
	aggregate, _, err := s.subject(r, aggregate, "")
	if err != nil {
		s.fail(w, r, err)
		return
	}
	limit := ops.DefaultLimit
	if given := r.URL.Query().Get("limit"); given != "" {
		limit, _ = strconv.Atoi(given) // Failing refuses what a bad number becomes, and names the range
	}
	page, err := ops.New(s.store).Failing(r.Context(), aggregate, limit)
	answerOperator(s, w, r, page, err)
}

// subject takes the aggregate and the key from the query if the path names none. Browsers
// and proxies resolve a name such as ".." as a step in the path, however it is escaped.
func (s *Server) subject(r *http.Request, pathAggregate, pathKey string) (aggregate, key string, err error) {
	if pathAggregate != "" {
		return pathAggregate, pathKey, nil
	}
	query := r.URL.Query()
	aggregate, key = query.Get("aggregate"), query.Get("key")
	who, err := s.identify(r)
	if err == nil { // so far only the path has been judged
		err = who.may(Access{Action: Operate, Aggregate: aggregate, Key: key})
	}
	return aggregate, key, err
}

func answerOperator[T any](s *Server, w http.ResponseWriter, r *http.Request, body T, err error) {
	switch {
	case errors.Is(err, ops.ErrUnknownAggregate):
		s.fail(w, r, problemUnknown.with("%v", err))
	case err != nil:
		s.fail(w, r, err)
	default:
		writeJSON(w, http.StatusOK, body)
	}
}
