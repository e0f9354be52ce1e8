package worker

import (
	"slices"
	"sync"

	"github.com/settle/settle/internal/wake"
)

// slots shares the worker's concurrency among its aggregates. A free slot goes to
// the waiting aggregate that holds fewest, so slow rebuilds crowd out no fast ones.
type slots struct {
	mu      sync.Mutex
	free    int // below 0 while aggregates use the one slot that each is sure of
	waiting []*share
}

// A share is one aggregate's slots.
type share struct {
	held    int // in use, or granted
	granted int // not yet taken
	news    wake.Signal
}

// take gives back freed slots and takes those that are due to sh. With none, sh
// waits its turn, and gets news.
func (s *slots) take(sh *share, freed int) (taken int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.free, sh.held = s.free+freed, sh.held-freed
	if !slices.Contains(s.waiting, sh) {
		s.waiting = append(s.waiting, sh)
	}
	if sh.held == 0 {
		s.grant(sh, 1)
	}
	s.deal(sh)
	taken, sh.granted = sh.granted, 0
	return taken
}

// give gives back freed slots, and any that sh was granted.
func (s *slots) give(sh *share, freed int) {
	s.mu.Lock()
	defer s.mu.Unlock()
	freed += sh.granted
	s.free, sh.held, sh.granted = s.free+freed, sh.held-freed, 0
	s.waiting = slices.DeleteFunc(s.waiting, func(other *share) bool { return other == sh })
	s.deal(sh)
}

func (s *slots) grant(sh *share, n int) {
	s.free, sh.held, sh.granted = s.free-n, sh.held+n, sh.granted+n
}

func (s *slots) deal(caller *share) {
	for s.free > 0 && len(s.waiting) > 0 {
		poorest := slices.MinFunc(s.waiting, func(a, b *share) int { return a.held - b.held })
		s.grant(poorest, max(s.free/len(s.waiting)/len(s.waiting), 1))
	}
	s.waiting = slices.DeleteFunc(s.waiting, func(sh *share) bool {
		if sh.granted > 0 && sh != caller {
			sh.news.Raise()
		}
		return sh.granted > 0
	})
}
