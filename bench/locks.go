package main

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"sync"
	"time"

	"github.com/redis/go-redis/v9"
	"golang.org/x/sync/errgroup"

	"github.com/settle/settle/bench/system"
)

const lockName = "contended"

// lockAlone takes and releases one lock, over and over.
func lockAlone(ctx context.Context, t *trial) (result, error) {
	acquire := t.system.Locker(t.rdb)
	cpuBefore, err := t.redisCPU(ctx)
	if err != nil {
		return result{}, err
	}
	began, locks := time.Now(), 0.0
	for ; time.Since(began) < time.Duration(t.scaled(1000))*time.Millisecond; locks++ {
		release, err := acquire(ctx, lockName)
		if err != nil {
			return result{}, err
		}
		if err := release(ctx); err != nil {
			return result{}, err
		}
	}
	elapsed := time.Since(began)
	cpu, err := t.redisCPU(ctx)
	return result{value: locks / elapsed.Seconds(), cpu: (cpu - cpuBefore) / locks}, err
}

// lockContended has 32 waiters, which share no client, take turns at adding one
// to a counter with a GET and a SET.
func lockContended(ctx context.Context, t *trial) (result, error) {
	const waiters = 32
	lockers := make([]system.Locker, waiters)
	for i := range lockers {
		rdb := system.Dial(t.spec.Redis, 0)
		t.onClose(func() { _ = rdb.Close() })
		if err := rdb.Ping(ctx).Err(); err != nil {
			return result{}, err
		}
		lockers[i] = t.system.Locker(rdb)
	}

	group, groupCtx := errgroup.WithContext(ctx)
	window, closeWindow := context.WithCancel(groupCtx)
	defer closeWindow()
	c := contest{window: window.Done(), counter: t.results, taken: make(chan struct{})}
	for _, acquire := range lockers {
		group.Go(func() error { return c.compete(groupCtx, acquire) })
		// Waiters that arrived together would poll in step, which is a polling lock's worst case.
		time.Sleep(100 * time.Millisecond / waiters)
	}

	cpuBefore, beforeErr := t.redisCPU(ctx)
	began, turnsBefore := time.Now(), c.turns()
	time.Sleep(time.Duration(t.scaled(1500)) * time.Millisecond)
	elapsed, handOvers := time.Since(began), float64(c.turns()-turnsBefore)
	cpu, afterErr := t.redisCPU(ctx)
	// Those who still wait get their turn, so that the longest wait is whole.
	closeWindow()
	if err := cmp.Or(group.Wait(), beforeErr, afterErr); err != nil {
		return result{}, err
	}

	count, err := t.results.Get(ctx, system.SourceKey).Int()
	if err != nil {
		return result{}, err
	}
	if count != c.turns() {
		return result{}, fmt.Errorf("two held the lock at once: %d turns counted to %d", c.turns(), count)
	}
	return result{
		value:       handOvers / elapsed.Seconds(),
		cpu:         (cpu - cpuBefore) / max(handOvers, 1),
		longestWait: millis(slices.Max(c.waits)),
	}, nil
}

// A contest makes every turn a hand-over: whoever had the lock asks again only
// once another has taken it. Otherwise a polling lock would score best by
// letting one holder take it back for ever, while the others sleep.
type contest struct {
	window  <-chan struct{} // closes when time is up
	counter *redis.Client

	mu    sync.Mutex
	waits []time.Duration
	taken chan struct{} // closes at the next turn
}

func (c *contest) compete(ctx context.Context, acquire system.Locker) error {
	for {
		asked := time.Now()
		release, err := acquire(ctx, lockName)
		if err != nil {
			return err
		}
		takenByAnother := c.take(time.Since(asked))
		count, err := c.counter.Get(ctx, system.SourceKey).Int()
		if err != nil {
			return err
		}
		if err := c.counter.Set(ctx, system.SourceKey, count+1, 0).Err(); err != nil {
			return err
		}
		if err := release(ctx); err != nil {
			return err
		}
		select {
		case <-takenByAnother:
		case <-c.window:
		}
		select {
		case <-c.window:
			return nil
		default:
		}
	}
}

func (c *contest) take(waited time.Duration) (next <-chan struct{}) {
	c.mu.Lock()
	defer c.mu.Unlock()
	c.waits = append(c.waits, waited)
	close(c.taken)
	c.taken = make(chan struct{})
	return c.taken
}

func (c *contest) turns() int {
	c.mu.Lock()
	defer c.mu.Unlock()
	return len(c.waits)
}
