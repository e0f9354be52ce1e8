package values

import (
	"math/rand/v2"
	"time"

	"github.com/settle/settle/internal/store"
)

// Life is what decides when a value that is being read is built again.
type Life struct {
	Left time.Duration // store.Never if it does not expire
	TTL  time.Duration
	Took time.Duration // its last build
	Seed uint64        // differs between values
}

// Margin is how long before the end any read asks for a new life.
func (l Life) Margin() time.Duration {
	// A read must fall into the window: a tenth of the life, but a second if it can spare that.
	window := max(l.TTL/10, min(l.TTL/3, time.Second))
	margin := window + l.Took
	// Up to half as much again, so that values stored together are not rebuilt together.
	margin += time.Duration(float64(margin/2) * fractionOf(l.Seed))
	return min(margin, l.longestMargin())
}

// longestMargin keeps a slow value that is being read from being rebuilt without a pause.
func (l Life) longestMargin() time.Duration { return l.TTL / 2 }

// fractionOf spreads seeds, also neighbouring ones, evenly from 0 to 1 (Fibonacci hashing).
func fractionOf(seed uint64) float64 {
	const goldenRatio = 0x9E3779B97F4A7C15 // its fraction, in 64 bits
	return float64(seed*goldenRatio) / (1 << 64)
}

// Ending draws whether this read should ask for a new life. Before the margin, the
// chance falls off with the build time, so that hot, slow values start soonest.
func (l Life) Ending() bool {
	if l.Left == store.Never || l.Left > l.longestMargin() {
		return false
	}
	headStart := time.Duration(float64(l.Took) * rand.ExpFloat64())
	return l.Left <= l.Margin()+headStart
}
