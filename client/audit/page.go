package audit

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/proof"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/store/values"
)

const (
	pageSize = 100
	poll     = 10 * time.Millisecond
)

// The results, as the metric names them.
const (
	right    = "right"
	skipped  = "skipped"
	wrong    = "wrong"
	unstable = "unstable"
	failed   = "failed"
)

// A subject is one key under audit.
type subject struct {
	Finding
	value  *values.Value // the last that was read
	state  queue.AuditedKey
	result string // empty until there is one

	changedTwice bool
}

// A page is the keys that Redis listens for at one time.
type page struct {
	*run
	audit    *queue.Audit
	subjects []*subject
}

func (r *run) checkPage(ctx context.Context, keys []string) error {
	p := &page{run: r, audit: queue.Of(r.store, r.Aggregate).NewAudit()}
	for _, key := range keys {
		p.subjects = append(p.subjects, &subject{Finding: Finding{Key: key}})
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_ = p.audit.Close(ctx) // or else it lapses
	}()
	// Listening comes first: an event that the rebuild covers leaves no other trace.
	for _, step := range []func(context.Context) error{p.listen, p.read, p.rebuild, p.rebuildAgain, p.awaitInvalidations} {
		if len(p.open()) == 0 {
			break
		}
		if err := step(ctx); err != nil {
			return err
		}
	}
	return p.report(ctx)
}

// open returns the subjects that have no result yet.
func (p *page) open() []*subject {
	return slices.DeleteFunc(slices.Clone(p.subjects), func(s *subject) bool { return s.result != "" })
}

var errLapsed = errors.New("the audit was silent for so long that Redis stopped listening for it")

// step updates the open subjects' states.
func (p *page) step(ctx context.Context, step queue.AuditStep) error {
	subjects := p.open()
	found, err := p.audit.Step(ctx, step, keysOf(subjects)...)
	switch {
	case err != nil:
		return err
	case !found.Held:
		return errLapsed
	case found.Paused:
		return fmt.Errorf("%s %w: it is paused", p.Aggregate, ErrRefused)
	}
	for i, s := range subjects {
		s.state = found.Keys[i]
	}
	return nil
}

func keysOf(subjects []*subject) (keys []string) {
	for _, s := range subjects {
		keys = append(keys, s.Key)
	}
	return keys
}

// listen waits for any other audit's page, and leaves out the keys that are not fresh.
func (p *page) listen(ctx context.Context) error {
	err := wake.Until(ctx, poll, func() (bool, error) {
		if err := p.step(ctx, queue.AuditListen); !errors.Is(err, errLapsed) {
			return true, err
		}
		return false, nil
	})
	for _, s := range p.open() {
		if s.state.Busy || s.state.Excused || s.state.Fence == 0 {
			s.result = skipped
		}
	}
	return cmp.Or(context.Cause(ctx), err)
}

func (p *page) read(ctx context.Context) error {
	return p.reread(ctx, func(s *subject, value *values.Value) {
		// A value with no bytes is that of a handler whose real output lies elsewhere.
		if len(value.Data) == 0 && !value.Absent {
			s.result = skipped
		}
	})
}

// reread hands each open subject's value to compare, before it replaces the last.
func (p *page) reread(ctx context.Context, compare func(*subject, *values.Value)) error {
	subjects := p.open()
	found, err := values.ReadMany(ctx, p.store, p.Aggregate, values.WholeReads(keysOf(subjects)))
	if err != nil {
		return err
	}
	for i, s := range subjects {
		if found[i] == nil {
			s.result = skipped
			continue
		}
		compare(s, found[i])
		s.value = found[i]
	}
	return nil
}

func (p *page) rebuild(ctx context.Context) error {
	return p.rebuildAndCompare(ctx, func(s *subject, differs string) {
		s.Differs = differs
		if differs == "" {
			s.result = right
		} else if s.state.Excused {
			s.result = skipped
		}
	})
}

// rebuildAgain tells a wrong value from a handler that never gives the same twice.
func (p *page) rebuildAgain(ctx context.Context) error {
	return p.rebuildAndCompare(ctx, func(s *subject, differs string) {
		if differs != "" {
			s.changedTwice, s.Differs = true, differs
		}
	})
}

func (p *page) rebuildAndCompare(ctx context.Context, compare func(s *subject, differs string)) error {
	fences := map[*subject]state.Fence{}
	for _, s := range p.open() {
		fences[s] = s.state.Fence
	}
	// An invalidation has taken over a key that is excused, and may keep it busy for ever.
	isAwaited := func(s *subject) bool { return s.state.Busy && !s.state.Excused && s.state.Error == "" }
	step, checked := queue.AuditRebuild, time.Now()
	err := wake.Until(ctx, poll, func() (bool, error) {
		if time.Since(checked) >= fleet.HeartbeatEvery {
			if isHandled, err := fleet.IsHandled(ctx, p.store, p.Aggregate); err == nil && !isHandled {
				return false, fmt.Errorf("%s: %w", p.Aggregate, client.ErrNoWorker)
			}
			checked = time.Now()
		}
		err := p.step(ctx, step)
		step = queue.AuditLook
		return !slices.ContainsFunc(p.open(), isAwaited), err
	})
	if err != nil {
		return err
	}
	for s, fence := range fences {
		if s.state.Fence == fence && s.state.Error != "" {
			s.result, s.Error = failed, s.state.Error
		} else if s.state.Fence == fence {
			s.result = skipped
		}
	}
	return p.reread(ctx, func(s *subject, value *values.Value) { compare(s, difference(s.value, value)) })
}

// awaitInvalidations gives the changed keys' invalidations every chance to arrive.
func (p *page) awaitInvalidations(ctx context.Context) error {
	end := time.Now().Add(p.grace)
	for len(p.open()) > 0 && time.Now().Before(end) {
		if err := p.excuse(ctx); err != nil {
			return err
		}
		wake.Sleep(ctx, 5*poll)
	}
	if len(p.open()) == 0 {
		return nil
	}
	if _, err := p.barrier.Reach(ctx, p.Aggregate); err != nil {
		return err
	}
	if err := cmp.Or(proof.Marked(ctx, queue.Of(p.store, p.Aggregate)), p.excuse(ctx)); err != nil {
		return err
	}
	for _, s := range p.open() {
		s.result = wrong
		if s.changedTwice {
			s.result = unstable
		}
	}
	return nil
}

func (p *page) excuse(ctx context.Context) error {
	err := p.step(ctx, queue.AuditLook)
	for _, s := range p.open() {
		if s.state.Excused {
			s.result = skipped
		}
	}
	return err
}

func (p *page) report(ctx context.Context) error {
	totals := queue.AuditTotals{Counts: map[string]int64{}}
	for _, s := range p.subjects {
		p.Checked++
		totals.Counts[s.result]++
		switch s.result {
		case right:
			p.Right++
		case skipped:
			p.Skipped++
		case unstable:
			p.Unstable = append(p.Unstable, s.Finding)
		case failed:
			p.Failed = append(p.Failed, s.Finding)
		case wrong:
			p.Wrong = append(p.Wrong, s.Finding)
			totals.LastWrong = queue.WrongKey{Key: s.Key, Differs: s.Differs, At: time.Now().UTC()}
		}
	}
	return queue.Of(p.store, p.Aggregate).CountAudits(ctx, totals)
}
