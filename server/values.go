package server

import (
	"bytes"
	"context"
	"errors"
	"net/http"
	"net/url"
	"strconv"
	"strings"
	"time"

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
)

const (
	defaultWait = 10 * time.Second
	maxWait     = 5 * time.Minute
	// minWait leaves even wait=0 the time to fetch a value that is there.
	minWait = 200 * time.Millisecond
)

// writeDeadline gives a slow but live reader time for size bytes.
func writeDeadline(size int) time.Time {
	const bytesPerSecond = 64 << 10
	return time.Now().Add(10*time.Second + time.Duration(size/bytesPerSecond)*time.Second)
}

// queryOf refuses a query that net/url would read only in part.
func queryOf(r *http.Request) (url.Values, error) {
	query, err := url.ParseQuery(r.URL.RawQuery)
	if err != nil {
		return nil, problemInvalid.with("the query is malformed; percent-encode each value (%v)", err)
	}
	return query, nil
}

func flag(query url.Values, name string) (bool, error) {
	if query.Get(name) == "" {
		return query.Has(name), nil
	}
	set, err := strconv.ParseBool(strings.ToLower(query.Get(name)))
	if err != nil {
		return false, problemInvalid.with("%s is %.40q; write true or false", name, query.Get(name))
	}
	return set, nil
}

type readOptions struct {
	after event.Receipt
	fresh bool
	wait  time.Duration
}

func readOptionsOf(r *http.Request) (o readOptions, err error) {
	query, err := queryOf(r)
	if err != nil {
		return o, err
	}
	o.after, o.wait = event.Receipt(query.Get("after")), defaultWait
	if query.Has("after") && o.after == "" {
		return o, problemInvalid.with("after is empty; pass a receipt, or leave it out")
	}
	if query.Has("wait") {
		if o.wait, err = time.ParseDuration(query.Get("wait")); err != nil || o.wait < 0 || o.wait > maxWait {
			return o, problemInvalid.with("wait is %.40q; write a duration with its unit, such as 10s, up to the limit of %v", query.Get("wait"), maxWait)
		}
	}
	o.fresh, err = flag(query, "fresh")
	return o, err
}

func (s *Server) value(w http.ResponseWriter, r *http.Request, aggregate, key string) {
	who, err := s.identify(r)
	var o readOptions
	if err == nil {
		o, err = readOptionsOf(r)
	}
	if err == nil {
		err = who.admit(Access{Action: Read, Aggregate: aggregate, Key: key}, !o.fresh)
	}
	if err != nil {
		s.fail(w, r, err)
		return
	}

	control := http.NewResponseController(w)
	_ = control.SetWriteDeadline(writeDeadline(0).Add(o.wait))
	value, err := s.get(r.Context(), aggregate, key, o)
	s.countRead(aggregate, value, err)
	if value.Version != 0 {
		version := strconv.FormatInt(value.Version, 10)
		w.Header().Set("ETag", `"`+version+`"`)
		w.Header().Set("Settle-Version", version)
		w.Header().Set("Settle-Built-At", value.BuiltAt.Format("2006-01-02T15:04:05.000Z07:00"))
		w.Header().Set("Settle-Stale", strconv.FormatBool(value.Stale))
	}
	if errors.Is(err, client.ErrRebuildFailed) && !who.trusted {
		err = problemRebuildFailed.with("the rebuild failed; an operator can see why with settle inspect")
	}
	if err != nil {
		s.fail(w, r, err)
		return
	}
	_ = control.SetWriteDeadline(writeDeadline(len(value.Data)))
	w.Header().Set("Content-Type", value.ContentType)
	w.Header().Set("Cache-Control", "private, no-cache")
	// A stored page must not run as this origin, where it could use the dashboard's credential.
	w.Header().Set("Content-Security-Policy", "sandbox; default-src 'none'; style-src 'unsafe-inline'")
	http.ServeContent(w, r, "", time.Time{}, bytes.NewReader(value.Data))
}

func (s *Server) get(ctx context.Context, aggregate, key string, o readOptions) (client.Value, error) {
	timeout := problemTimeout.with("no such value after %v; the rebuild goes on, so try again", o.wait)
	ctx, cancel := context.WithTimeoutCause(ctx, max(o.wait, minWait), timeout)
	defer cancel()
	opts := []client.GetOption{client.After(o.after)}
	if o.fresh {
		opts = append(opts, client.Fresh())
	}
	return s.client.Get(ctx, aggregate, key, opts...)
}

func (s *Server) countRead(aggregate string, value client.Value, err error) {
	if s.opts.Hooks.Read == nil {
		return
	}
	result := "fresh"
	if value.Stale {
		result = "stale"
	}
	if err != nil {
		switch problemOf(err).Type {
		case problemAbsent.Type:
			result = "absent"
		case problemTimeout.Type:
			result = "timeout"
		case problemRebuildFailed.Type:
			result = "failed"
		case problemTooMany.Type:
			result = "refused"
		default:
			result = "error"
		}
	}
	s.opts.Hooks.Read(aggregate, result)
}
