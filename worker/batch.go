package worker

import (
	"cmp"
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
	"github.com/settle/settle/internal/store/queue"
)

// probes is how many keys of a failed batch must fail alone before its source counts as down.
const probes = 3

// An outcome is what the source has given for one key.
type outcome struct {
	result *queue.Result
	err    error
}

// prepare ends the rebuilds that fail their checks, and groups the others.
func (c *call) prepare() (groups [][]*rebuild) {
	ctx := c.lease.Context()
	if c.vet != nil { // only that can wait for long
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(ctx, c.def.Timeout.Duration())
		defer cancel()
	}
	places := map[string]int{}
	flight.IsolateEach(len(c.rebuilds), func(i int) {
		r := c.rebuilds[i]
		j, err := c.newJob(ctx, r.Rebuild)
		if err != nil {
			c.finish(ctx, r, outcome{err: err})
			return
		}
		var name string
		r.job = j
		if c.batch.Group != nil {
			name = c.batch.Group(j.Request)
		}
		if _, isKnown := places[name]; !isKnown {
			places[name], groups = len(groups), append(groups, nil)
		}
		groups[places[name]] = append(groups[places[name]], r)
	}, func(i int, broken error) { c.finish(ctx, c.rebuilds[i], outcome{err: broken}) })
	return groups
}

// run rebuilds the members. If that fails as a whole, it finds out whose fault it is.
func (c *call) run(members []*rebuild) {
	if len(members) == 0 {
		return
	}
	if c.down != nil {
		for _, r := range members {
			c.finish(c.lease.Context(), r, outcome{err: c.down})
		}
		return
	}
	left, failed := c.try(members)
	if !failed {
		for alone := range slices.Chunk(left, 1) {
			c.run(alone)
		}
		return
	}
	// To halve a batch whose source is down would take two calls for each key.
	for len(left) > 0 && !c.answered && c.down == nil {
		probe := rand.IntN(len(left))
		c.run(left[probe : probe+1])
		left = slices.Delete(slices.Clone(left), probe, probe+1)
	}
	c.run(left[:len(left)/2])
	c.run(left[len(left)/2:])
}

// try asks the source once. It ends the members that it can, and returns the others.
func (c *call) try(members []*rebuild) (left []*rebuild, failed bool) {
	var (
		ctx      = c.lease.Context()
		outcomes []*outcome
		took     time.Duration
		reserved = &budget.Reservation{Share: c.memory}
	)
	err := ctx.Err()
	if err == nil {
		err = c.connect(ctx)
	}
	if err == nil {
		var cancel context.CancelFunc
		ctx, cancel = context.WithTimeout(budget.With(ctx, reserved), c.def.Timeout.Duration())
		defer cancel()
		began := time.Now()
		outcomes, err = c.callSource(ctx, members)
		took = time.Since(began)
		c.disconnect()
	}

	size := 0
	for _, o := range outcomes {
		if o != nil && o.result != nil {
			size += len(o.result.Data)
		}
	}
	reserved.Shrink(size)
	// It is released when the last of these results is recorded, which are in order.
	payer := len(outcomes) - 1
	for payer >= 0 && outcomes[payer] == nil {
		payer--
	}
	if payer < 0 {
		reserved.Release()
	} else {
		members[payer].reserved = reserved
	}
	c.judge(ctx, err, len(members) == 1)
	for i, r := range members {
		r.report.Duration = took
		switch {
		case err != nil && len(members) == 1:
			c.finish(ctx, r, outcome{err: err})
		case err == nil && outcomes[i] != nil:
			c.finish(ctx, r, *outcomes[i])
		default:
			left = append(left, r)
		}
	}
	return left, err != nil
}

// ask runs under the handler's timeout. It returns no outcome for a key that the source has left out.
func (c *call) ask(ctx context.Context, members []*rebuild) ([]*outcome, error) {
	reqs := make([]handlers.Request, len(members))
	for i, r := range members {
		reqs[i] = r.job.Request
	}
	answers, err := c.batch.Run(ctx, reqs)
	if err != nil && !errors.Is(err, handlers.ErrAbsent) {
		return nil, err
	}
	outcomes, size := make([]*outcome, len(members)), 0
	for i, r := range members {
		answer, isAnswered := answers[r.Key]
		if !isAnswered && len(members) == 1 {
			answer, isAnswered = handlers.Answer{Err: cmp.Or(err, handlers.ErrAbsent)}, true
		}
		if isAnswered {
			outcomes[i] = new(outcome)
			if outcomes[i].result, outcomes[i].err = c.accept(r.job, answer.Result, answer.Err); outcomes[i].err == nil {
				size += len(answer.Result.Data)
			}
		}
	}
	// For a handler that has not reserved by itself, before the values are copied for Redis.
	if err := budget.Reserve(ctx, size); err != nil {
		return nil, err
	}
	return outcomes, nil
}

// judge notes what the end of a try says of the source.
func (c *call) judge(ctx context.Context, err error, wasAlone bool) {
	if len(c.rebuilds) == 1 {
		return
	}
	var isKeysFault, isOutage bool
	if err != nil {
		_ = flight.Isolate(func() { isKeysFault, isOutage = classify(err) }) // conclude reports an error that panics
	}
	switch {
	case err == nil || isKeysFault:
		c.answered = true
	case c.lease.Context().Err() != nil || isOutage && ctx.Err() == nil:
		c.down = err
	case wasAlone:
		c.failures++
		if c.failures >= probes && !c.answered {
			c.down = err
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
