package worker

import (
	"sync"
	"time"

	"golang.org/x/time/rate"
)

const (
	// An aggregate floods a worker that gets more than floodRate events a second of it.
	floodRate, floodBurst = 1000, 64
	// floodMemory spans several intervals.
	floodMemory = 400 * time.Millisecond
	// The interval between a flood's reads is small beside the debounce that follows it.
	readsPerDebounce, maxReadInterval = 4, 75 * time.Millisecond
)

// A pace keeps a flood cheap: it is read at intervals, so that many events fold into each mark.
type pace struct {
	interval time.Duration
	calm     *rate.Limiter

	mu       sync.Mutex
	lastRead time.Time
	until    time.Time // the flood's end; zero if there is none
}

func newPace(debounce time.Duration) *pace {
	return &pace{interval: min(debounce/readsPerDebounce, maxReadInterval), calm: rate.NewLimiter(floodRate, floodBurst)}
}

// saw takes how many events a read has got, and reports whether a flood has begun or ended.
func (p *pace) saw(events int) (hasChanged bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	wasCalm := p.until.IsZero()
	p.lastRead = time.Now()
	if !p.calm.AllowN(p.lastRead, events) {
		p.until = p.lastRead.Add(floodMemory)
	} else if p.lastRead.After(p.until) {
		p.until = time.Time{}
	}
	return wasCalm != p.until.IsZero()
}

func (p *pace) isFlooded() bool {
	p.mu.Lock()
	defer p.mu.Unlock()
	return !p.until.IsZero()
}

// rest returns the time until the next read.
func (p *pace) rest() time.Duration {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.until.IsZero() {
		return 0
	}
	return p.interval - time.Since(p.lastRead)
}
