package proof

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"math/bits"
	"slices"
	"strings"
	"time"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/delivery"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/store/queue"
)

const (
	// mostNamed bounds the keys that a pass names. A doubt about any further one concerns the whole dependent.
	mostNamed = 1000
	// roundsKept spans the time for which a key is usually owed.
	roundsKept = 64
)

const (
	isUnproved = "its source %s is unproved, since "
	// One file cannot have a cycle, but several can. A doubt then comes back to where it began.
	inCycle = "on_change leads in a circle, which nothing can prove; take out one of its links"
)

// An Upstream is an aggregate as a feed of its dependents. It passes a barrier once what it
// has rebuilt is forwarded, but names the keys of theirs that its stale keys lead to.
type Upstream struct {
	Store      *store.Store
	Dependency fleet.Dependency
	// Reach returns what the changes would invalidate.
	Reach func(context.Context, []delivery.Unbuilt) []event.Invalidation

	rounds  []round                   // the last few, oldest first
	owed    map[queue.Owed]state.Time // what each stale key is as of; it may outlast the rounds
	voided  store.Void
	waiting *waitingPass
}

// A round is one vouch for the aggregate itself.
type round struct {
	at    state.Time
	proof *state.Proof
}

// A waitingPass holds once all that its progress had for dependents has left.
type waitingPass struct {
	fleet.Pass
	progress queue.Progress
}

func (u *Upstream) pass(ctx context.Context, q *queue.Queue, asked fleet.Barrier, r *store.Reading, own []state.Doubt, pace time.Duration) error {
	if err := fleet.NoteDependency(ctx, u.Store, u.Dependency); err != nil {
		return err
	}
	u.remember(r, own)
	if u.waiting == nil {
		doubts, err := u.doubts(ctx, q, r, own)
		if err != nil {
			return err
		}
		// After the stale keys: one that was rebuilt before them has left its invalidations here.
		progress, err := q.Progress(ctx)
		if err != nil {
			return err
		}
		u.waiting = &waitingPass{fleet.Pass{Barrier: asked, Doubts: doubts}, progress}
	}

	// A slow lookup must not hold up the aggregate's own vouch. The next round waits on.
	patient, cancel := context.WithTimeout(ctx, pace/2)
	defer cancel()
	now := u.waiting.progress
	err := wake.Until(patient, slowestPoll, func() (isDone bool, err error) {
		if !now.HasForwarded(u.waiting.progress) {
			now, err = q.Progress(ctx)
		}
		return now.HasForwarded(u.waiting.progress), err
	})
	if errors.Is(err, context.DeadlineExceeded) && patient.Err() != nil {
		return nil
	} else if err != nil {
		return err
	}

	pass := u.waiting.Pass
	pass.Except, u.waiting = map[string]string{}, nil
	for dependent, cause := range now.Held {
		pass.Except[dependent] = "Redis refuses this aggregate's stream: " + cause
	}
	if now.MixedWirings {
		pass.Except[""] = "its replicas disagree on whom they tell; finish the deploy"
	}
	return fleet.PassBarrier(ctx, u.Store, u.Dependency, pass)
}

func (u *Upstream) remember(r *store.Reading, own []state.Doubt) {
	if u.rounds == nil { // another worker's last
		u.rounds = []round{{r.Vouch.At, state.NewProof(r.Vouch.Doubts)}}
	}
	// Nobody knows how old the changes are that a void stands for.
	if r.Voided != u.voided && r.Now.Sub(r.Voided.At) < roundsKept*state.Pace(r.MaxLag) {
		u.rounds = []round{{0, state.NewProof([]state.Doubt{{AsOf: state.LongAgo}})}}
	}
	u.voided = r.Voided
	u.rounds = append(u.rounds[max(len(u.rounds)-roundsKept, 0):], round{r.Now, state.NewProof(own)})
}

// asOfBefore returns what a key's value was as of when an event came for it. The change itself may
// be far older than its event, if a feed was behind.
func (u *Upstream) asOfBefore(event state.Time, key string) state.Time {
	later, _ := slices.BinarySearchFunc(u.rounds, event, func(r round, at state.Time) int { return cmp.Compare(r.at, at) })
	asOf, _ := u.rounds[max(later-1, 0)].proof.AsOf(key, nil, 0)
	return state.Earliest(asOf, event)
}

// doubts returns those that the aggregate leaves each of its dependents with.
func (u *Upstream) doubts(ctx context.Context, q *queue.Queue, r *store.Reading, own []state.Doubt) (map[string][]state.Doubt, error) {
	stale, suspect, err := q.Owed(ctx, mostNamed+1)
	if err != nil {
		return nil, err
	}
	var (
		source  = u.Dependency.Name
		doubts  = map[string][]state.Doubt{}
		changes = map[state.Time][]delivery.Unbuilt{}
	)
	add := func(asOf state.Time, change delivery.Unbuilt) {
		asOf = coarsely(asOf, r.Now)
		changes[asOf] = append(changes[asOf], change)
	}
	addWhole := func(asOf state.Time, format string, args ...any) {
		doubts[""] = append(doubts[""], state.Doubt{AsOf: asOf, Cause: state.Upstream, Detail: fmt.Sprintf(format, args...)})
	}

	if whole := state.NewProof(own).Whole(); whole != nil {
		why := whole.Reason()
		if strings.Contains(why, fmt.Sprintf(isUnproved, source)) || strings.HasSuffix(why, inCycle) {
			why = inCycle
		}
		addWhole(whole.AsOf, isUnproved+"%s", source, why)
	}
	if r.WalkOfAll != nil {
		addWhole(u.asOfBefore(r.WalkOfAll.ID.Time(r.Now), ""), "all keys of its source %s are being rebuilt", source)
	}
	if len(stale) > mostNamed {
		addWhole(u.asOfBefore(stale[mostNamed].Since, ""), "over %d keys of its source %s wait for their rebuilds; see `settle status`", mostNamed, source)
	}
	known := u.owed
	u.owed = map[queue.Owed]state.Time{}
	for _, owed := range slices.Concat(stale, suspect) {
		u.owed[owed] = state.Earliest(known[owed], u.asOfBefore(owed.Since, owed.Key))
		add(u.owed[owed], delivery.Unbuilt{Key: owed.Key})
	}
	for _, doubt := range own {
		for _, key := range doubt.Keys {
			add(doubt.AsOf, delivery.Unbuilt{Key: key})
		}
		for _, prefix := range doubt.Prefixes {
			add(doubt.AsOf, delivery.Unbuilt{Key: prefix, IsPrefix: true})
		}
		if doubt.Tags != nil {
			add(doubt.AsOf, delivery.Unbuilt{IsPrefix: true})
		}
	}

	named := map[string]int{}
	for _, asOf := range slices.Sorted(maps.Keys(changes)) {
		detail := fmt.Sprintf("keys of its source %s are stale, such as %.80q; see `settle inspect` of that", source, changes[asOf][0].Key)
		for dependent, doubt := range gather(u.Reach(ctx, changes[asOf])) {
			named[dependent] += doubt.Names()
			if named[dependent] > 2*mostNamed {
				doubt = new(state.Doubt)
			}
			doubt.AsOf, doubt.Cause, doubt.Detail, doubt.EndsByRebuild = asOf, state.Upstream, detail, true
			doubts[dependent] = append(doubts[dependent], *doubt)
		}
	}
	return doubts, nil
}

// coarsely rounds a time down by up to a sixteenth of its age, so that there are few doubts however many keys they name.
func coarsely(t, now state.Time) state.Time {
	const finest = 128
	step := max(state.Time(1)<<bits.Len64(uint64(max(now.Sub(t), 0)))/32, finest)
	return max(t-t%step, state.LongAgo)
}

// gather returns the keys, prefixes and tags that the invalidations name in each aggregate.
func gather(invs []event.Invalidation) map[string]*state.Doubt {
	doubts, isSeen := map[string]*state.Doubt{}, map[event.Invalidation]bool{}
	for _, inv := range invs {
		if doubts[inv.Aggregate] == nil {
			doubts[inv.Aggregate] = new(state.Doubt)
		}
		switch d := doubts[inv.Aggregate]; {
		case isSeen[inv], inv.All:
		case inv.Tag != "":
			d.Tags = append(d.Tags, inv.Tag)
		case inv.Prefix != "":
			d.Prefixes = append(d.Prefixes, inv.Prefix)
		default:
			d.Keys = append(d.Keys, inv.Key)
		}
		isSeen[inv] = true
	}
	for _, inv := range invs {
		if inv.All {
			*doubts[inv.Aggregate] = state.Doubt{}
		}
	}
	return doubts
}
