package worker

import (
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// An aggregate floods a worker that gets more than floodRate events a second of it.
	floodRate, floodBurst = 1000, 64
	// floodMemory spans several beats, since another worker may get all of one's events.
	floodMemory = 400 * time.Millisecond
	// A beat is small beside the debounce that follows it.
	beatsPerDebounce, maxBeat = 6, 50 * time.Millisecond
)

// A pace keeps a flood cheap, and out of the way. One reader takes it, and reads once
// a beat so that many events fold into each mark. The other is left for quiet aggregates.
type pace struct {
	beat time.Duration
	calm *rate.Limiter

	mu     sync.Mutex
	reader *reader
	until  time.Time // the flood's end
}

func newPace(debounce time.Duration) *pace {
	return &pace{beat: min(debounce/beatsPerDebounce, maxBeat), calm: rate.NewLimiter(floodRate, floodBurst)}
}

// isOpenTo reports whether r should read the aggregate.
func (p *pace) isOpenTo(r *reader) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return p.reader == r || time.Now().After(p.until)
}

// saw takes how many events r has read, and reports whether they are part of a flood.
func (p *pace) saw(r *reader, events int) bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	if !p.calm.AllowN(now, events) {
		p.reader, p.until = r, now.Add(floodMemory)
	}
	return now.Before(p.until)
}

// nextBeat follows the wall clock, so that the fleet's readers wake together and
// one of them gets the whole batch. Clocks that differ only fold less.
func (p *pace) nextBeat() time.Time { return time.Now().Truncate(p.beat).Add(p.beat) }
