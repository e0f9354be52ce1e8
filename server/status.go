package server

import (
	"errors"
	"net/http"
	"strconv"

	"github.com/settle/settle/internal/admin"
)

func (s *Server) status(w http.ResponseWriter, r *http.Request) {
	status, err := admin.New(s.store).Status(r.Context())
	answerOperator(s, w, r, status, err)
}

func (s *Server) inspect(w http.ResponseWriter, r *http.Request, aggregate, key string) {
	found, err := admin.New(s.store).Inspect(r.Context(), aggregate, key)
	answerOperator(s, w, r, found, err)
}

func (s *Server) failing(w http.ResponseWriter, r *http.Request, aggregate string) {
	limit := admin.DefaultLimit
	if given := r.URL.Query().Get("limit"); given != "" {
		limit, _ = strconv.Atoi(given) // Failing refuses what a bad number becomes, and names the range
	}
	page, err := admin.New(s.store).Failing(r.Context(), aggregate, limit)
	answerOperator(s, w, r, page, err)
}

func answerOperator[T any](s *Server, w http.ResponseWriter, r *http.Request, body T, err error) {
	switch {
	case errors.Is(err, admin.ErrUnknownAggregate):
		s.fail(w, r, problemUnknown.with("%v", err))
	case err != nil:
		s.fail(w, r, err)
	default:
		writeJSON(w, http.StatusOK, body)
	}
}
