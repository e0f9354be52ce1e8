package store

import (
	"context"
	"errors"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/base/text"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store/script"
)

// A Proof is a reading, as readers use it. What it shows stays true, so a process shares one for a
// moment, and most reads need no script. It only grows old, which errs on the side of stale.
type Proof struct {
	*state.Proof
	MaxLag, DormantAfter state.Millis
	IsKnown              bool // or else no worker has prepared the aggregate
	IsLost               bool // the aggregate is yet to be voided

	cursor state.ID
	oldest state.Time // of its doubts
	told   state.Time
	sent   time.Time
}

func newProof(r Reading, doubts []state.Doubt, sent time.Time) *Proof {
	doubts = append(doubts, state.Doubt{AsOf: r.Now, Cause: state.Unreachable})
	p := &Proof{
		Proof:  state.NewProof(doubts),
		MaxLag: r.MaxLag, DormantAfter: r.DormantAfter, IsKnown: r.IsKnown, IsLost: r.Loss() != "",
		cursor: r.Cursor, told: r.Now, sent: sent,
	}
	for _, doubt := range doubts {
		p.oldest = state.Earliest(p.oldest, doubt.AsOf)
	}
	return p
}

// Proof returns that of a reading which was taken just now.
func (r *Reading) Proof() *Proof { return newProof(*r, r.doubts(), time.Now()) }

// Now estimates Redis's time, erring on the late side.
func (p *Proof) Now() state.Time { return p.told.Add(state.Millis(time.Since(p.sent).Milliseconds())) }

// Limit returns the oldest time that a fresh value may be as of.
func (p *Proof) Limit() state.Time { return p.Now().Add(-p.MaxLag) }

// Overdue returns the doubts that are past max_lag. One about the whole aggregate stands for all others.
func (p *Proof) Overdue() (overdue []*state.Doubt) {
	limit := p.Limit()
	if whole := p.Whole(); whole.AsOf < limit {
		return []*state.Doubt{whole}
	}
	for i, doubt := range p.Doubts {
		if doubt.AsOf < limit {
			overdue = append(overdue, &p.Doubts[i])
		}
	}
	return overdue
}

// Survives reports whether the proof holds for records that were read with this cursor. It does not if Redis has gone back.
func (p *Proof) Survives(cursor state.ID) bool { return !cursor.Before(p.cursor) }

// isDue comes sooner as a doubt nears max_lag, so that the proof's own age raises no alarm.
func (p *Proof) isDue() bool {
	const whenClose = 10
	life := state.Pace(p.MaxLag)
	if p.oldest < p.Limit().Add(life) {
		life /= whenClose
	}
	// The monotonic clock stands still while a machine sleeps.
	return time.Since(p.sent) >= life.Duration() || time.Since(p.sent.Round(0)) > time.Minute
}

// QueueProof returns a proof for the records that the pipeline reads after it. It adds a reading to the pipeline if that must be
// new, or the last is old. Call result once that has been sent; it may fail with script.ErrOutOfOrder.
func (s *Store) QueueProof(ctx context.Context, pipe redis.Pipeliner, aggregate string, mustBeNew bool) (result func() (*Proof, error)) {
	if last, isKept := s.proofs.Load(aggregate); isKept && !mustBeNew && !last.(*Proof).isDue() {
		return func() (*Proof, error) { return last.(*Proof), nil }
	}
	sent, read := time.Now(), s.queueReading(ctx, pipe, s.Keys(aggregate))
	return func() (*Proof, error) {
		r, err := read()
		switch {
		case errors.Is(err, script.ErrOutOfOrder), IsUnreachable(err):
			return nil, err
		case err != nil: // the values may be readable all the same
			r = Reading{IsKnown: true, Now: state.Time(time.Now().UnixMilli()), MaxLag: state.DefaultMaxLag}
			return newProof(r, []state.Doubt{{AsOf: state.LongAgo, Cause: state.Unreadable, Detail: text.Cut(err.Error(), MaxErrorLen)}}, time.Now()), nil
		}
		proof := newProof(r, r.doubts(), sent)
		if r.IsKnown { // so there are no more of these than aggregates
			s.proofs.Store(aggregate, proof)
		}
		return proof, nil
	}
}

// Proof returns a recent one.
func (s *Store) Proof(ctx context.Context, aggregate string) (*Proof, error) {
	pipe := s.rdb.Pipeline()
	result := s.QueueProof(ctx, pipe, aggregate, false)
	_, _ = pipe.Exec(ctx)
	proof, err := result()
	if errors.Is(err, script.ErrOutOfOrder) {
		return s.Proof(ctx, aggregate)
	}
	return proof, err
}

// ForgetProof makes the next one new.
func (s *Store) ForgetProof(aggregate string) { s.proofs.Delete(aggregate) }
