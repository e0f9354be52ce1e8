package server

import (
	"context"
	"iter"
	"net/http"

	"github.com/settle/settle/client"
)

func (s *Server) watch(w http.ResponseWriter, r *http.Request) {
	sub, err := s.subscriptionOf(w, r)
	if err == nil && r.Method != http.MethodHead {
		var leave func()
		if leave, err = s.enter(sub); err == nil {
			defer leave()
			err = s.refuseMisfits(r.Context(), &sub)
		}
	}
	// A browser gives up for good on any status but 200, so a passing fault gets 200 and "retry:".
	if err != nil && !isPassing(err) {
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

// enter counts a watcher in, if there is room.
func (s *Server) enter(sub subscription) (leave func(), err error) {
	if s.open.Err() != nil {
		return nil, problemUnavailable.with("the server is shutting down")
	}
	weight := int64(max(len(sub.parts), 1))
	if s.watchers.Add(weight) > int64(s.opts.MaxWatchers) {
		s.watchers.Add(-weight)
		return nil, problemUnavailable.with("the server is at its limit of %d watchers", s.opts.MaxWatchers)
	}
	s.countWatchers(sub, 1)
	return func() {
		s.watchers.Add(-weight)
		s.countWatchers(sub, -1)
	}, nil
}

// follow sends updates until the watcher leaves, its grant expires or the server closes.
func (s *Server) follow(ctx context.Context, sub subscription, out *stream) error {
	defer context.AfterFunc(s.open, out.interrupt)()
	if sub.who.grant != nil {
		var stop context.CancelFunc
		ctx, stop = context.WithDeadline(ctx, sub.who.grant.ExpiresAt.Time)
		defer stop()
	}
	if sub.listed {
		return s.followList(ctx, sub, out)
	}
	var lastID string
	return s.relay(ctx, sub, sub.parts[0], out.begin, func(cursor string, frame []byte) {
		if cursor == lastID || cursor == "" {
			cursor = "" // a browser keeps the last one
		} else {
			lastID = cursor
		}
		out.send(cursor, frame)
	})
}

// relay calls ready once no change can be missed, and then send for each update.
func (s *Server) relay(ctx context.Context, sub subscription, p part, ready func(cursor string), send func(cursor string, frame []byte)) error {
	for update, err := range s.updates(ctx, p, sub.values, ready) {
		var frame []byte
		if err == nil && update.Standing != nil {
			frame, err = sub.standingFrame(p, update)
		} else if err == nil {
			frame, err = s.frame(ctx, update, sub.values)
		}
		if err != nil {
			return err
		}
		send(update.Cursor, frame)
	}
	return nil
}

func (s *Server) updates(ctx context.Context, p part, values bool, ready func(cursor string)) iter.Seq2[client.Update, error] {
	opts := []client.WatchOption{client.OnReady(ready), client.Resume(p.resume), client.WithStandings()}
	if values {
		opts = append(opts, client.WithValues())
	}
	if p.isNamed() {
		return s.client.WatchKeys(ctx, p.refs, append(opts, client.Holding(p.held))...)
	}
	return s.client.Watch(ctx, p.aggregate, append(opts, client.WithPrefix(p.prefix))...)
}

func (s *Server) countWatchers(sub subscription, delta int) {
	if s.opts.Hooks.Watchers != nil {
		for _, aggregate := range sub.aggregates {
			s.opts.Hooks.Watchers(aggregate, delta)
		}
	}
}
