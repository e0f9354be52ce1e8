package fleet

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
)

const (
	// NoteEvery is how often a process says that it runs a dependency.
	NoteEvery = time.Second
	// SilentAfter is when none is taken to.
	SilentAfter = NoteEvery * 5 / 2
)

const seenField, leftMark = "seen ", " left"

// A Path is a dependency, with how far it has come.
type Path struct {
	Dependency
	Pass     Pass
	Seen     state.Time // when a process last ran it
	IsSilent bool       // that is a while ago
	HasLeft  bool       // that process shut down in good order
}

// Paths are all of a fleet's, in a fixed order.
type Paths struct {
	All         []Path
	Asked       Barrier
	IsRejoining bool // Redis was emptied just now, so some may be missing
}

// Passes says whose passes ReadPaths reads.
type Passes bool

// The choices.
const (
	FeedPasses Passes = false
	AllPasses  Passes = true
)

// ReadPaths takes one round trip.
func ReadPaths(ctx context.Context, s *store.Store, which Passes) (p Paths, err error) {
	pipe, k := s.Redis().Pipeline(), s.Fleet()
	records, barrier := pipe.HGetAll(ctx, dependenciesKey(s)), pipe.HGetAll(ctx, barrierKey(s))
	ofSources, isRejoining, hasWorkers := new(redis.MapStringStringCmd), new(redis.IntCmd), redis.NewIntResult(1, nil)
	if which == AllPasses {
		ofSources = pipe.HGetAll(ctx, passesKey(s, Dependency{Kind: SourceDependency}))
		isRejoining, hasWorkers = pipe.Exists(ctx, k.Named("rejoining")), pipe.Exists(ctx, k.Format())
	}
	if _, err := pipe.Exec(ctx); err != nil {
		return p, err
	}
	p.Asked, p.IsRejoining = parseBarrier(barrier.Val()[askedField]), isRejoining.Val() > 0 || hasWorkers.Val() == 0

	now := p.Asked.Time() // or later, which will do: whoever needs to know has just asked
	for _, id := range slices.Sorted(maps.Keys(records.Val())) {
		var path Path
		if err := json.Unmarshal([]byte(records.Val()[id]), &path.Dependency); err != nil {
			return p, fmt.Errorf("the record of %s: %w", id, err)
		}
		if path.Pass, err = parsePass(path.Dependency, barrier.Val()[id]+ofSources.Val()[id]); err != nil {
			return p, err
		}
		digits, hasLeft := strings.CutSuffix(barrier.Val()[seenField+id], leftMark)
		seen, _ := strconv.ParseInt(digits, 10, 64)
		path.Seen, path.HasLeft = state.Time(seen), hasLeft
		p.All, now = append(p.All, path), max(now, path.Seen)
	}
	for i := range p.All {
		p.All[i].IsSilent = now.Sub(p.All[i].Seen).Duration() >= SilentAfter
	}
	return p, nil
}

// Reaching returns the paths that a settled read of the aggregate must wait for.
func (p Paths) Reaching(aggregate string) (paths []Path) {
	for _, path := range p.All {
		if path.Reaches(aggregate) && !p.hasStandIn(path, aggregate) {
			paths = append(paths, path)
		}
	}
	return paths
}

// Feeding returns the paths that the aggregate's proof must wait for.
func (p Paths) Feeding(aggregate string) []Path {
	return slices.DeleteFunc(p.Reaching(aggregate), func(path Path) bool { return !path.Feeds(aggregate) })
}

// hasStandIn reports whether a wiring that is just starting, or has stopped, is covered by another of the same feed, as in a deploy.
func (p Paths) hasStandIn(path Path, aggregate string) bool {
	if path.Pass.Barrier != 0 && !path.IsSilent {
		return false
	}
	return slices.ContainsFunc(p.All, func(other Path) bool {
		return other.Succeeds(path) && other.Reaches(aggregate) && (other.Feeds(aggregate) || !path.Feeds(aggregate))
	})
}

// Succeeds reports whether p is at work on the same messages or rows as another wiring.
func (p Path) Succeeds(other Path) bool {
	isSameFeed := p.Kind == other.Kind && p.Name == other.Name && p.Kind != SourceDependency
	isSameDatabase := other.Pass.Source == "" || other.Pass.Source == p.Pass.Source
	return isSameFeed && isSameDatabase && p.Wiring != other.Wiring && !p.IsSilent && p.Pass.Barrier != 0
}
