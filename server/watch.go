package server

import (
	"context"
	"iter"
	"net/http"
	"slices"
	"strings"

	"github.com/settle/settle/client"
)

// A subscription is what one request to /v1/watch asks for: refs, or else all of aggregates[0].
type subscription struct {
	refs       []client.Ref
	aggregates []string
	values     bool
	resume     string
	grant      *grant
}

func (s *Server) subscriptionOf(r *http.Request) (sub subscription, err error) {
	who, err := s.identify(r)
	if err != nil {
		return sub, err
	}
	query, err := queryOf(r)
	if err != nil {
		return sub, err
	}
	keys := query["key"]
	sub = subscription{aggregates: query["aggregate"], resume: r.Header.Get("Last-Event-ID"), grant: who.grant}
	if sub.values, err = flag(query, "values"); err != nil {
		return sub, err
	}
	switch {
	case len(keys) > client.MaxWatchKeys:
		return sub, problemTooLarge.with("%d keys are over the limit of %d for one watch", len(keys), client.MaxWatchKeys)
	case len(keys) == 0 && len(sub.aggregates) == 1:
		return sub, who.admit(Access{Action: Read, Aggregate: sub.aggregates[0], All: true}, true)
	case len(keys) == 0 || len(sub.aggregates) > 0:
		return sub, problemInvalid.with("give key=AGG/KEY, once or more, or else one aggregate=AGG")
	}
	for _, named := range keys {
		aggregate, key, _ := strings.Cut(named, "/")
		if err := who.admit(Access{Action: Read, Aggregate: aggregate, Key: key}, true); err != nil {
			return sub, err
		}
		if sub.refs = append(sub.refs, client.Ref{Aggregate: aggregate, Key: key}); !slices.Contains(sub.aggregates, aggregate) {
			sub.aggregates = append(sub.aggregates, aggregate)
		}
	}
	return sub, nil
}

func (s *Server) watch(w http.ResponseWriter, r *http.Request) {
	sub, err := s.subscriptionOf(r)
	// A browser gives up for good on any status but 200, so a passing fault gets 200 and "retry:".
	if err != nil && problemOf(err).Status != http.StatusServiceUnavailable {
		s.fail(w, r, err)
		return
	}
	ctx, cancel := context.WithCancel(r.Context())
	defer cancel()
	out := newStream(w, cancel)
	defer out.end()
	if err == nil && r.Method != http.MethodHead {
		err = s.follow(ctx, sub, out)
	}
	if err != nil && ctx.Err() == nil {
		s.opts.Logger.Debug().Err(err).Msg("watch ended")
		out.comment(problemOf(err).Detail)
	}
}

// follow sends updates until the watcher leaves, its grant expires or the server closes.
func (s *Server) follow(ctx context.Context, sub subscription, out *stream) error {
	if s.open.Err() != nil {
		return problemUnavailable.with("the server is shutting down")
	}
	if s.watchers.Add(1) > int64(s.opts.MaxWatchers) {
		s.watchers.Add(-1)
		return problemUnavailable.with("the server is at its limit of %d watchers", s.opts.MaxWatchers)
	}
	s.countWatchers(sub, 1)
	defer s.countWatchers(sub, -1)
	defer s.watchers.Add(-1)

	defer context.AfterFunc(s.open, out.interrupt)()
	if sub.grant != nil {
		var stop context.CancelFunc
		ctx, stop = context.WithDeadline(ctx, sub.grant.ExpiresAt.Time)
		defer stop()
	}
	for update, err := range s.updates(ctx, sub, out.begin) {
		var frame []byte
		if err == nil {
			frame, err = s.frame(ctx, update, sub.values)
		}
		if err != nil {
			return err
		}
		out.send(update.Cursor, frame)
	}
	return nil
}

func (s *Server) updates(ctx context.Context, sub subscription, ready func(cursor string)) iter.Seq2[client.Update, error] {
	opts := []client.WatchOption{client.OnReady(ready)}
	if sub.values {
		opts = append(opts, client.WithValues())
	}
	if sub.refs != nil {
		return s.client.WatchKeys(ctx, sub.refs, opts...)
	}
	return s.client.Watch(ctx, sub.aggregates[0], append(opts, client.Resume(sub.resume))...)
}

func (s *Server) countWatchers(sub subscription, delta int) {
	if s.opts.Hooks.Watchers != nil {
		for _, aggregate := range sub.aggregates {
			s.opts.Hooks.Watchers(aggregate, delta)
		}
	}
}
