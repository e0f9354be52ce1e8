package server

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"net/http"

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/proof"
)

// A problem is an error as RFC 9457 writes it. Its Type never changes.
type problem struct {
	Type   string `json:"type"`
	Title  string `json:"title"`
	Status int    `json:"status"`
	Detail string `json:"detail"`
}

func kind(status int, name, title string) problem {
	return problem{Type: "urn:settle:" + name, Title: title, Status: status}
}

//nolint:errname // kinds to fill in with a detail, not sentinels to compare
var (
	problemInvalid       = kind(http.StatusBadRequest, "invalid", "Bad input")
	problemUnauthorized  = kind(http.StatusUnauthorized, "unauthorized", "No valid credential")
	problemForbidden     = kind(http.StatusForbidden, "forbidden", "Not allowed")
	problemAbsent        = kind(http.StatusNotFound, "absent", "The key has no value")
	problemUnknown       = kind(http.StatusNotFound, "unknown-aggregate", "Unknown aggregate")
	problemNoRoute       = kind(http.StatusNotFound, "no-route", "No such route")
	problemMethod        = kind(http.StatusMethodNotAllowed, "method", "Wrong method")
	problemTooLarge      = kind(http.StatusRequestEntityTooLarge, "too-large", "Over a limit")
	problemTooMany       = kind(http.StatusTooManyRequests, "too-many-requested", "Readers wait for too many keys")
	problemRebuildFailed = kind(http.StatusBadGateway, "rebuild-failed", "The rebuild failed")
	problemUnavailable   = kind(http.StatusServiceUnavailable, "unavailable", "Unavailable")
	problemNoWorker      = kind(http.StatusServiceUnavailable, "no-worker", "No worker handles the aggregate")
	problemNotReplicated = kind(http.StatusServiceUnavailable, "not-replicated", "Too few replicas")
	problemUnsettled     = kind(http.StatusServiceUnavailable, "unsettled", "A feed or a source cannot catch up")
	problemTimeout       = kind(http.StatusGatewayTimeout, "timeout", "The wait ran out")
)

func (p problem) with(format string, args ...any) problem {
	p.Detail = fmt.Sprintf(format, args...)
	return p
}

func (p problem) Error() string { return p.Detail }

// problemOf says what a caller may know of err. Redis's own errors name addresses, so they stay in the log.
func problemOf(err error) problem {
	if timeout, ok := errors.AsType[*proof.TimeoutError](err); ok {
		return problemTimeout.with("not settled in time: still waiting for %s", timeout.Awaited)
	}
	if waited, ok := errors.AsType[waitError](err); ok {
		return problemTimeout.with("%v", waited)
	}
	if p, ok := errors.AsType[problem](err); ok {
		return p
	}
	for _, known := range []struct {
		err  error
		kind problem
	}{
		{event.ErrInvalid, problemInvalid},
		{client.ErrUnsettled, problemUnsettled},
		{client.ErrAbsent, problemAbsent},
		{client.ErrTooManyRequested, problemTooMany},
		{client.ErrRebuildFailed, problemRebuildFailed},
		{client.ErrNoWorker, problemNoWorker},
		{client.ErrNotReplicated, problemNotReplicated},
		{client.ErrFull, problemUnavailable},
		{client.ErrFormat, problemUnavailable},
	} {
		if errors.Is(err, known.err) {
			return known.kind.with("%v", err)
		}
	}
	return problemUnavailable.with("Redis is unreachable, or refused the command; try again")
}

// discreetly keeps from one who is not trusted what a handler, a feed or a source has said.
func (who caller) discreetly(err error) error {
	switch {
	case who.trusted:
		return err
	case errors.Is(err, client.ErrRebuildFailed):
		return problemRebuildFailed.with("the rebuild failed; an operator can see why with settle inspect")
	case errors.Is(err, client.ErrUnsettled):
		return problemOf(err).with("a feed or a source has not caught up; an operator can see which with settle wait")
	}
	return err
}

// reasonOf keeps tables, hosts and other keys from one who may only read.
func (who caller) reasonOf(doubt *client.Doubt) string {
	if who.trusted {
		return doubt.String()
	}
	return doubt.Reason
}

func (s *Server) fail(w http.ResponseWriter, r *http.Request, err error) {
	p := problemOf(err)
	switch p.Status {
	case http.StatusUnauthorized:
		w.Header().Add("WWW-Authenticate", "Bearer")
	case http.StatusTooManyRequests, http.StatusServiceUnavailable:
		w.Header().Set("Retry-After", "1")
	}
	if !errors.Is(err, context.Canceled) {
		// Never the query: it may hold a grant.
		s.opts.Logger.Debug().Err(err).Str("path", r.URL.Path).Int("status", p.Status).Msg("request failed")
	}
	w.Header().Set("Content-Type", "application/problem+json")
	writeJSON(w, p.Status, p)
}

func writeJSON[T any](w http.ResponseWriter, status int, body T) {
	if w.Header().Get("Content-Type") == "" {
		w.Header().Set("Content-Type", "application/json")
	}
	w.Header().Set("Cache-Control", "no-store")
	w.WriteHeader(status)
	_ = json.NewEncoder(w).Encode(body) //nolint:errchkjson // the caller has gone
}
