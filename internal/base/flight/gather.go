package flight

import (
	"context"
	"runtime"
	"slices"
	"sync"
)

// A Gatherer has one round trip under way for each line, and gathers the calls that come
// meanwhile for the next. None waits for company, and none is served by a round trip
// that was sent before it came. Lines keep a Cluster's sick shard from holding up the rest.
type Gatherer[In, Out any] struct {
	// Most bounds the calls of one round trip.
	Most int
	// Send serves some calls of a line. Its context does not end with any one caller's.
	Send func(ctx context.Context, line string, calls []*Call[In, Out])

	mu    sync.Mutex
	lines map[string]*[]*Call[In, Out] // while they have work
}

// A Call is one caller's part in a round trip. Send sets Out or Err.
type Call[In, Out any] struct {
	In  In
	Out Out
	Err error

	ctx  context.Context
	done chan struct{}
}

// Do makes a call, and waits for its result.
func (g *Gatherer[In, Out]) Do(ctx context.Context, line string, in In) (out Out, err error) {
	call := &Call[In, Out]{In: in, ctx: ctx, done: make(chan struct{})}
	g.mu.Lock()
	queue := g.lines[line]
	if queue == nil {
		queue = new([]*Call[In, Out])
		if g.lines == nil {
			g.lines = map[string]*[]*Call[In, Out]{}
		}
		g.lines[line] = queue
		go g.flush(line, queue)
	}
	*queue = append(*queue, call)
	g.mu.Unlock()

	select {
	case <-call.done:
		return call.Out, call.Err
	case <-ctx.Done():
		return out, context.Cause(ctx)
	}
}

// flush ends when a round trip has gathered nothing.
func (g *Gatherer[In, Out]) flush(line string, queue *[]*Call[In, Out]) {
	for {
		g.mu.Lock()
		calls := slices.DeleteFunc(*queue, func(call *Call[In, Out]) bool { return call.ctx.Err() != nil })
		*queue = nil
		if len(calls) == 0 {
			delete(g.lines, line)
			g.mu.Unlock()
			return
		}
		g.mu.Unlock()

		for calls := range slices.Chunk(calls, g.Most) {
			g.Send(context.WithoutCancel(calls[0].ctx), line, calls)
			for _, call := range calls {
				close(call.done)
			}
		}
		if len(calls) > 1 {
			runtime.Gosched() // so that callers who come straight back share the next round trip
		}
	}
}
