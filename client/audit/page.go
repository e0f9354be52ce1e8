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
	"github.com/settle/settle/internal/store"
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
	value  *store.Value // the last that was read
	state  store.AuditedKey
	result string // empty until there is one

	changedTwice bool
}

// A page is the keys that Redis listens for at one time.
type page struct {
	*run
	audit    store.Audit
	subjects []*subject
}

func (r *run) checkPage(ctx context.Context, keys []string) error {
	p := &page{run: r, audit: r.store.NewAudit(r.Aggregate)}
	for _, key := range keys {
		p.subjects = append(p.subjects, &subject{Finding: Finding{Key: key}})
	}
	defer func() {
		ctx, cancel := context.WithTimeout(context.WithoutCancel(ctx), time.Second)
		defer cancel()
		_, _ = p.audit.Step(ctx, store.AuditClose) // or else it lapses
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
func (p *page) step(ctx context.Context, step store.AuditStep) error {
	subjects := p.open()
	state, err := p.audit.Step(ctx, step, keysOf(subjects)...)
	switch {
	case err != nil:
		return err
	case !state.Held:
		return errLapsed
	case state.Paused:
		return fmt.Errorf("%s %w: it is paused", p.Aggregate, ErrRefused)
	}
	for i, s := range subjects {
		s.state = state.Keys[i]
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
	err := p.step(ctx, store.AuditListen)
	for errors.Is(err, errLapsed) && wake.Sleep(ctx, poll) {
		err = p.step(ctx, store.AuditListen)
	}
	for _, s := range p.open() {
		if s.state.Busy || s.state.Excused || s.state.Fence == "" {
			s.result = skipped
		}
	}
	return cmp.Or(context.Cause(ctx), err)
}

func (p *page) read(ctx context.Context) error {
	return p.reread(ctx, func(s *subject, value *store.Value) {
		// A value with no bytes is that of a handler whose real output lies elsewhere.
		if len(value.Data) == 0 && !value.Absent {
			s.result = skipped
		}
	})
}

// reread hands each open subject's value to compare, before it replaces the last.
func (p *page) reread(ctx context.Context, compare func(*subject, *store.Value)) error {
	subjects := p.open()
	values, err := p.store.ReadMany(ctx, p.Aggregate, store.WholeReads(keysOf(subjects)))
	if err != nil {
		return err
	}
	for i, s := range subjects {
		if values[i] == nil {
			s.result = skipped
			continue
		}
		compare(s, values[i])
		s.value = values[i]
	}
	return nil
}

func (p *page) rebuild(ctx context.Context) error {
	return p.rebuildAndCompare(ctx, func(s *subject, differs string) {
		if s.Differs = differs; differs == "" {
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
	fences := map[*subject]string{}
	for _, s := range p.open() {
		fences[s] = s.state.Fence
	}
	// An invalidation has taken over a key that is excused, and may keep it busy for ever.
	isAwaited := func(s *subject) bool { return s.state.Busy && !s.state.Excused && s.state.Error == "" }
	err := p.step(ctx, store.AuditRebuild)
	for checked := time.Now(); err == nil && slices.ContainsFunc(p.open(), isAwaited); {
		if time.Since(checked) >= store.HeartbeatEvery {
			if isHandled, err := p.store.IsHandled(ctx, p.Aggregate); err == nil && !isHandled {
				return fmt.Errorf("%s: %w", p.Aggregate, client.ErrNoWorker)
			}
			checked = time.Now()
		}
		wake.Sleep(ctx, poll)
		err = p.step(ctx, store.AuditLook)
	}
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
	return p.reread(ctx, func(s *subject, value *store.Value) { compare(s, difference(s.value, value)) })
}

// awaitInvalidations gives the changed keys' invalidations every chance to arrive.
func (p *page) awaitInvalidations(ctx context.Context) error {
	for end := time.Now().Add(p.grace); len(p.open()) > 0 && time.Now().Before(end); wake.Sleep(ctx, 5*poll) {
		if err := p.excuse(ctx); err != nil {
			return err
		}
	}
	if len(p.open()) == 0 {
		return nil
	}
	if err := p.barrier.Reach(ctx, p.Aggregate); err != nil {
		return err
	}
	first, err := p.store.Progress(ctx, p.Aggregate)
	for progress := first; err == nil && !progress.HasMarked(first); progress, err = p.store.Progress(ctx, p.Aggregate) {
		wake.Sleep(ctx, poll)
	}
	if err = cmp.Or(err, p.excuse(ctx)); err != nil {
		return err
	}
	for _, s := range p.open() {
		if s.result = wrong; s.changedTwice {
			s.result = unstable
		}
	}
	return nil
}

func (p *page) excuse(ctx context.Context) error {
	err := p.step(ctx, store.AuditLook)
	for _, s := range p.open() {
		if s.state.Excused {
			s.result = skipped
		}
	}
	return err
}

func (p *page) report(ctx context.Context) error {
	totals := store.AuditTotals{Counts: map[string]int64{}}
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
			totals.LastWrong = store.WrongKey{Key: s.Key, Differs: s.Differs, At: time.Now().UTC()}
		}
	}
	return p.store.CountAudits(ctx, p.Aggregate, totals)
}
