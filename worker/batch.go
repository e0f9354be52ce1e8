package worker

import (
	"context"
	"errors"
	"math/rand/v2"
	"net"
	"slices"
	"strings"
	"time"

	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/base/budget"
	"github.com/settle/settle/internal/base/flight"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/store"
)

// probes is how many keys of a failed batch must fail alone before its source counts as down.
const probes = 3

// A batchRun is the keys that one slot has claimed. Its calls to the source run one
// after the other, and its last key ends last, since that one holds the slot.
type batchRun struct {
	*dispatcher
	ctx      context.Context
	last     *rebuild
	answered bool // the source has, at least once
	failures int  // of keys alone, that may be the source's fault
	down     error
}

// A member is one key of a batchRun.
type member struct {
	*rebuild
	job
}

// An outcome is what one call gave for one key.
type outcome struct {
	built store.Built
	err   error
}

func (d *dispatcher) startBatch(handlerCtx context.Context, claimed []store.Rebuild, sent time.Time) {
	rebuilds := make([]*rebuild, len(claimed))
	for i := range claimed {
		rebuilds[i] = d.newRebuild(handlerCtx, claimed[i], sent)
	}
	b := &batchRun{dispatcher: d, ctx: handlerCtx, last: rebuilds[len(rebuilds)-1]}
	b.last.holdsSlot = true
	go func() {
		defer d.end(b.last)
		for _, group := range b.prepare(rebuilds) {
			b.run(group)
		}
	}()
}

// prepare ends the rebuilds that fail their checks, and groups the others.
func (b *batchRun) prepare(rebuilds []*rebuild) (groups [][]member) {
	ctx, cancel := context.WithTimeout(b.ctx, b.def.Timeout.Duration())
	defer cancel()
	places := map[string]int{}
	flight.IsolateEach(len(rebuilds), func(i int) {
		j, err := b.newJob(ctx, rebuilds[i].Rebuild)
		if err != nil {
			b.finish(ctx, rebuilds[i], outcome{err: err})
			return
		}
		var name string
		if b.batch.Group != nil {
			name = b.batch.Group(j.Request)
		}
		if _, isKnown := places[name]; !isKnown {
			places[name], groups = len(groups), append(groups, nil)
		}
		groups[places[name]] = append(groups[places[name]], member{rebuilds[i], j})
	}, func(i int, broken error) { b.finish(ctx, rebuilds[i], outcome{err: broken}) })
	return groups
}

func (b *batchRun) finish(ctx context.Context, r *rebuild, o outcome) {
	if b.conclude(ctx, r, o.built, o.err); r != b.last {
		b.end(r)
	}
}

// run rebuilds the members. If that fails as a whole, it finds out whose fault it is.
func (b *batchRun) run(members []member) {
	if len(members) == 0 {
		return
	}
	if b.down != nil {
		for _, m := range members {
			b.finish(b.ctx, m.rebuild, outcome{err: b.down})
		}
		return
	}
	left, failed := b.call(members)
	if !failed {
		for alone := range slices.Chunk(left, 1) {
			b.run(alone)
		}
		return
	}
	// To halve a batch whose source is down would take two calls for each key.
	for len(left) > 0 && !b.answered && b.down == nil {
		probe := rand.IntN(len(left))
		b.run(left[probe : probe+1])
		left = slices.Delete(slices.Clone(left), probe, probe+1)
	}
	b.run(left[:len(left)/2])
	b.run(left[len(left)/2:])
}

// call calls the source once. It ends the members that it can, and returns the others.
func (b *batchRun) call(members []member) (left []member, failed bool) {
	payer, done := members[len(members)-1].rebuild, make(chan struct{})
	ask := func(ctx context.Context) (map[string]outcome, error) { return b.ask(ctx, members) }
	go callSource(b.ctx, b.dispatcher, payer, ask, func(ctx context.Context, outcomes map[string]outcome, err error) {
		defer close(done)
		size := 0
		for _, o := range outcomes {
			size += len(o.built.Data)
		}
		payer.memory.Shrink(size)

		b.judge(ctx, err, len(members) == 1)
		failed = err != nil
		took := payer.report.Duration
		for _, m := range members {
			switch o, isAnswered := outcomes[m.job.Key]; {
			case failed && len(members) == 1:
				m.report.Duration = took
				b.finish(ctx, m.rebuild, outcome{err: err})
			case isAnswered:
				m.report.Duration = took
				b.finish(ctx, m.rebuild, o)
			default:
				m.memory.Shrink(0) // or it would wait for memory while it holds some
				left = append(left, m)
			}
		}
	})
	<-done
	return left, failed
}

// ask runs under the handler's timeout.
func (b *batchRun) ask(ctx context.Context, members []member) (map[string]outcome, error) {
	reqs := make([]handlers.Request, len(members))
	for i, m := range members {
		reqs[i] = m.Request
	}
	answers, err := b.batch.Run(ctx, reqs)
	if err != nil && !errors.Is(err, handlers.ErrAbsent) {
		return nil, err
	}
	outcomes, size := make(map[string]outcome, len(members)), 0
	for _, m := range members {
		answer, isAnswered := answers[m.job.Key]
		if !isAnswered && len(members) == 1 {
			answer, isAnswered = handlers.Answer{Err: handlers.ErrAbsent}, true
		}
		if isAnswered {
			built, err := b.accept(m.job, answer.Result, answer.Err)
			outcomes[m.job.Key], size = outcome{built, err}, size+len(built.Data)
		}
	}
	if err := budget.Reserve(ctx, size); err != nil {
		return nil, err
	}
	return outcomes, nil
}

// judge notes what the end of a call says of the source.
func (b *batchRun) judge(ctx context.Context, err error, wasAlone bool) {
	var isKeysFault, isOutage bool
	if err != nil {
		_ = flight.Isolate(func() { isKeysFault, isOutage = classify(err) }) // conclude reports an error that panics
	}
	switch {
	case err == nil || isKeysFault:
		b.answered = true
	case b.ctx.Err() != nil || isOutage && ctx.Err() == nil:
		b.down = err
	case wasAlone:
		if b.failures++; b.failures >= probes && !b.answered {
			b.down = err
		}
	}
}

func classify(err error) (isKeysFault, isOutage bool) {
	const dataException = "22" // the class of SQLSTATE
	isKeysFault = errors.Is(err, handlers.ErrPermanent) || strings.HasPrefix(database.SQLState(err), dataException)
	_, isUnreachable := errors.AsType[*net.OpError](err)
	_, isToldToWait := errors.AsType[*handlers.RetryAfterError](err)
	return isKeysFault, isUnreachable || isToldToWait || errors.Is(err, errNoConnection)
}
