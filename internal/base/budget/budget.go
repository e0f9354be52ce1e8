// Package budget bounds the bytes of the values that a worker is building.
//
// Nobody knows a value's size before its handler runs, and to assume the worst would
// cost small values their concurrency. So each may grow to [Free] unasked. Past that,
// it reserves all that it may come to need, once: one that waited while it held
// part could deadlock with another.
package budget

import (
	"context"
	"fmt"
	"sync"

	"golang.org/x/sync/semaphore"
)

// Free is the size up to which a value needs no reservation.
const Free = 256 << 10

// A Budget is a worker's bytes.
type Budget struct {
	size  int64
	bytes *semaphore.Weighted
}

// New returns a Budget of that many bytes.
func New(size int) *Budget { return &Budget{int64(size), semaphore.NewWeighted(int64(size))} }

// A Share is one aggregate's use of a Budget. It cannot take all, so that a source
// which stalls in mid-answer leaves room for others.
type Share struct {
	Size          int
	own, everyone *semaphore.Weighted
}

// NewShare returns a Share of three quarters of the Budget.
func (b *Budget) NewShare() *Share {
	size := max(b.size*3/4, 1)
	return &Share{Size: int(size), own: semaphore.NewWeighted(size), everyone: b.bytes}
}

// A Reservation is one rebuild's bytes. Its handler may outlive it.
type Reservation struct {
	Share *Share

	mu       sync.Mutex
	held     int64
	released bool
}

type contextKey struct{}

// With returns a context in which [Reserve] reserves for r.
func With(ctx context.Context, r *Reservation) context.Context {
	return context.WithValue(ctx, contextKey{}, r)
}

// Reserve waits for room for a value of at most size bytes. A value larger than the
// Share has it to itself. It does nothing outside a worker, or if called before.
func Reserve(ctx context.Context, size int) error {
	r, _ := ctx.Value(contextKey{}).(*Reservation)
	if r == nil || size <= Free || r.holds() {
		return nil
	}
	share := r.Share
	bytes := int64(min(size, share.Size))
	err := share.own.Acquire(ctx, bytes)
	if err == nil {
		if err = share.everyone.Acquire(ctx, bytes); err != nil {
			share.own.Release(bytes)
		}
	}
	if err != nil {
		return fmt.Errorf("waiting for memory (SETTLE_REBUILD_MEMORY): %w", err)
	}
	r.mu.Lock()
	defer r.mu.Unlock()
	r.held += bytes
	if r.released {
		r.shrink(0)
	}
	return nil
}

func (r *Reservation) holds() bool {
	r.mu.Lock()
	defer r.mu.Unlock()
	return r.held > 0
}

// Shrink gives back what a value of the size does not need.
func (r *Reservation) Shrink(size int) {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.shrink(int64(size))
}

// Release gives back all, and whatever is reserved later.
func (r *Reservation) Release() {
	r.mu.Lock()
	defer r.mu.Unlock()
	r.released = true
	r.shrink(0)
}

func (r *Reservation) shrink(size int64) {
	if spare := r.held - size; spare > 0 {
		r.held = size
		r.Share.everyone.Release(spare)
		r.Share.own.Release(spare)
	}
}
