package worker

import (
	"slices"
	"sync"
	"time"

	"github.com/settle/settle/internal/base/wake"
)

// stuckAfter is how long a rebuild runs before others may overdraw its slot.
const stuckAfter = time.Second

// slots shares the worker's concurrency among its aggregates, so that a claim takes
// only what can start. A free slot goes to the waiting aggregate that holds fewest.
//
// That is not enough beside a hung source, whose rebuilds free no slot. So others may
// overdraw, up to twice the size in all.
type slots struct {
	mu      sync.Mutex
	size    int
	held    int
	stuck   int
	waiting []*share
}

// A share is one aggregate's slots.
type share struct {
	news wake.Signal
	pool *pool // nil if its rebuilds need no connection

	held    int // in use, or granted
	granted int // not yet taken
	usage
}

// usage is what an aggregate tells of its rebuilds.
type usage struct {
	stuck      int
	limit      int // on its slots, by the size of its values
	connection int // how much of one a slot stands for; see pool
}

// take gives back freed slots and takes those that are due to sh. With none, sh waits
// its turn, and gets news. isIdle says that the worker has no other slot in use.
func (s *slots) take(sh *share, freed int, u usage) (taken int, isIdle bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.update(sh, -freed, u)
	if !slices.Contains(s.waiting, sh) {
		s.waiting = append(s.waiting, sh)
	}
	s.deal(sh)
	taken, sh.granted = sh.granted, 0
	return taken, s.held == taken
}

// give gives back freed slots, and any that sh was granted.
func (s *slots) give(sh *share, freed int, u usage) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.update(sh, -freed-sh.granted, u)
	sh.granted = 0
	s.waiting = slices.DeleteFunc(s.waiting, func(other *share) bool { return other == sh })
	s.deal(sh)
}

func (s *slots) update(sh *share, more int, u usage) {
	if sh.pool != nil {
		sh.pool.load += (sh.held+more)*u.connection - sh.held*sh.connection
	}
	s.held, s.stuck = s.held+more, s.stuck+u.stuck-sh.stuck
	sh.held, sh.usage = sh.held+more, u
}

// deal gives out slots one by one, and wakes those who got any. The caller is awake.
func (s *slots) deal(caller *share) {
	for next := s.nextInLine(); next != nil; next = s.nextInLine() {
		s.update(next, 1, next.usage)
		next.granted++
	}
	s.waiting = slices.DeleteFunc(s.waiting, func(sh *share) bool {
		if sh.granted > 0 && sh != caller {
			sh.news.Raise()
		}
		return sh.granted > 0
	})
}

func (s *slots) nextInLine() (next *share) {
	if s.held >= 2*s.size {
		return nil
	}
	for _, sh := range s.waiting {
		holdsFewer := next == nil || sh.held < next.held
		if holdsFewer && sh.held < sh.limit && s.hasRoomFor(sh) && sh.pool.hasRoomFor(sh) {
			next = sh
		}
	}
	return next
}

func (s *slots) hasRoomFor(sh *share) bool {
	if s.held < s.size || sh.held == 0 {
		return true
	}
	stuckElsewhere := s.stuck - sh.stuck
	// It may hang next, so it holds no more than it leaves for those who come after.
	leavesEnough := sh.held < 2*s.size-s.held
	return s.held-stuckElsewhere < s.size && leavesEnough
}
