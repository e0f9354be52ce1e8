package queue

import (
	"cmp"
	"context"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/values"
)

// Swept is what a Sweep has found.
type Swept struct {
	More   bool          // sweep again at once
	Next   time.Duration // until a key is due, or store.Never
	Expiry time.Duration // until the next sweep has a key to tidy, likewise

	Cursor, End state.ID
	HasUnmarked bool
	// How long the oldest of each has waited for a worker, or store.Never if there is none.
	Walks, Forwards time.Duration
	HasHeld         bool // a dependent has refused invalidations
	HasHeard        bool // tags, which a later sweep can forget
	Adopted         Adopted
}

// Sweep does a bounded share of an aggregate's housekeeping, and says what else is waiting. It trims the streams,
// drops what has expired, ends a deploy, and deletes idle consumers. If only some of that fails, it returns both results.
func (q *Queue) Sweep(ctx context.Context) (swept *Swept, err error) {
	var (
		k, tx, pipe              = q.keys, q.begin(), q.store.Redis().Pipeline()
		tidy                     *redis.ZSliceCmd
		events, notices, waiting *redis.IntCmd
		forward                  *redis.XMessageSliceCmd
	)
	err = tx.lookWith(ctx, pipe, func() {
		events, notices, tidy = pipe.XLen(ctx, k.Events()), pipe.XLen(ctx, k.Rebuilt()), pipe.ZRangeWithScores(ctx, k.lane(state.Tidy, ""), 0, 0)
		forward = pipe.XRangeN(ctx, k.Dependents(), "-", "+", 1)
		waiting = pipe.Exists(ctx, append(k.turns(), k.leases(), k.walking(), k.heard(), k.Held())...)
	}, definitionsField, pausedField, sourceField, q.worker.notedField)
	if err == nil && tx.known[q.worker.notedField] == "" {
		err = ErrUnprepared
	}
	if err != nil {
		return swept, err
	}
	now := tx.clock.told
	swept = &Swept{
		Next: store.Never, Expiry: delayUntil(lowestScore(tidy), now), Walks: store.Never, Forwards: store.Never,
		Cursor: tx.cursor, End: tx.end.ID, HasUnmarked: tx.waiting() != nil,
	}
	for _, entry := range forward.Val() {
		id, _ := state.ParseID(entry.ID)
		swept.Forwards = now.Sub(id.Time(now)).Duration()
	}

	// One chore that fails holds up no other. An idle aggregate needs none.
	var faults []error
	do := func(hasMore bool, err error) { swept.More, faults = swept.More || hasMore, append(faults, err) }
	if waiting.Val() > 0 {
		do(false, tx.findWaiting(ctx, swept))
	}
	if defs := parseDefinitions(tx.known[definitionsField]); len(defs) > 1 {
		swept.Adopted, err = tx.adopt(ctx)
		do(false, err)
	}
	if events.Val() > 1 {
		do(tx.trimEvents(ctx, events.Val()))
	}
	_, err = q.Verify(ctx)
	do(false, err)
	if q.worker.Source != nil {
		do(false, tx.noteSource(ctx, q.worker.Source()))
	}
	do(q.trimNotices(ctx, notices.Val()))
	if swept.Expiry == 0 {
		do(true, q.tidy(ctx, now))
	}
	if swept.HasHeard {
		do(q.forgetHeard(ctx))
	}
	return swept, cmp.Or(faults...)
}

func lowestScore(first *redis.ZSliceCmd) state.Time {
	if len(first.Val()) == 0 {
		return 0
	}
	return max(state.Time(first.Val()[0].Score), 1)
}

func (tx *transaction) findWaiting(ctx context.Context, swept *Swept) error {
	k, now, pipe := tx.keys, tx.clock.told, tx.store.Redis().Pipeline()
	sets := append(k.turns(), k.leases())
	firsts := make([]*redis.ZSliceCmd, len(sets))
	for i, set := range sets {
		firsts[i] = pipe.ZRangeWithScores(ctx, set, 0, 0)
	}
	walk, heard, held := pipe.ZRangeWithScores(ctx, k.walking(), 0, 0), pipe.Exists(ctx, k.heard()), pipe.Exists(ctx, k.Held())
	if _, err := pipe.Exec(ctx); err != nil {
		return err
	}
	var next state.Time
	for i, set := range sets {
		at := lowestScore(firsts[i])
		if set == k.tenants() {
			at /= 1000
		}
		if tx.known[pausedField] == "" || set == k.leases() {
			next = state.Earliest(next, at)
		}
	}
	if at := lowestScore(walk); at != 0 {
		swept.Walks = max(now.Sub(at), 0).Duration()
	}
	swept.Next, swept.HasHeard, swept.HasHeld = delayUntil(next, now), heard.Val() > 0, held.Val() > 0
	return nil
}

// tidy drops a page of the values that have expired, and of the keys that nobody wants any more.
func (q *Queue) tidy(ctx context.Context, now state.Time) error {
	lane, due := q.keys.lane(state.Tidy, ""), &redis.ZRangeBy{Min: "-inf", Max: strconv.FormatInt(int64(now), 10), Count: 2 * mostOwners}
	keys, err := q.store.Redis().ZRangeByScore(ctx, lane, due).Result()
	if err != nil {
		return err
	}
	tx := q.begin()
	return tx.update(ctx, keys, func(_ int, e *entry) {
		if e.before.Place.Lane != state.Tidy { // its record was damaged
			tx.zrem(lane, e.name)
		}
		if e.IsUnwanted() {
			tx.forget(e)
		}
	})
}

// oldestNeeded returns the oldest entry that any of the groups needs, and that group's name.
func (q *Queue) oldestNeeded(ctx context.Context, stream string, groups []redis.XInfoGroup) (oldest state.ID, name string, err error) {
	for _, group := range groups {
		text := group.LastDeliveredID
		if group.Pending > 0 {
			pending, err := q.store.Redis().XPending(ctx, stream, group.Name).Result()
			if err != nil {
				return oldest, "", err
			}
			text = cmp.Or(pending.Lower, text)
		}
		if id, _ := state.ParseID(text); name == "" || id.Before(oldest) {
			oldest, name = id, group.Name
		}
	}
	return oldest, name, nil
}

// trimEvents keeps the cursor's entry, and all that another group still needs.
func (tx *transaction) trimEvents(ctx context.Context, length int64) (hasMore bool, err error) {
	const mostTrimmed = 50_000
	rdb, events := tx.store.Redis(), tx.keys.Events()
	groups, err := rdb.XInfoGroups(ctx, events).Result()
	ours := slices.IndexFunc(groups, isOurGroup)
	if ours < 0 {
		return false, err
	}
	if groups[ours].Consumers > 1 {
		if err := tx.DropConsumers(ctx, ""); err != nil {
			return false, err
		}
	}
	groups[ours] = redis.XInfoGroup{Name: store.Group, LastDeliveredID: tx.cursor.String()}
	oldest, _, err := tx.oldestNeeded(ctx, events, groups)
	if err != nil {
		return false, err
	}
	if length > mostTrimmed { // only the approximate form takes a limit; it stops within one node of the goal
		trimmed, err := rdb.XTrimMinIDApprox(ctx, events, oldest.String(), mostTrimmed).Result()
		if err != nil || trimmed > mostTrimmed/2 {
			return err == nil, err
		}
	}
	return false, rdb.XTrimMinID(ctx, events, oldest.String()).Err()
}

// DropConsumers deletes those that are idle, and the one that is leaving, if any.
func (q *Queue) DropConsumers(ctx context.Context, leaving string) error {
	const idleFor = 5 * time.Second
	consumers, err := q.store.Redis().XInfoConsumers(ctx, q.keys.Events(), store.Group).Result()
	for _, consumer := range consumers {
		if err == nil && (consumer.Idle > idleFor || consumer.Name == leaving) {
			err = q.store.Redis().XGroupDelConsumer(ctx, q.keys.Events(), store.Group, consumer.Name).Err()
		}
	}
	return err
}

func (q *Queue) slowestSubscriber(ctx context.Context) (needs state.ID, group string, err error) {
	groups, err := q.store.Redis().XInfoGroups(ctx, q.keys.Rebuilt()).Result()
	if err != nil {
		return needs, "", err
	}
	return q.oldestNeeded(ctx, q.keys.Rebuilt(), groups)
}

func (q *Queue) trimNotices(ctx context.Context, length int64) (hasMore bool, err error) {
	const node, mostTrimmed = 100, 10_000 // Redis trims whole nodes of entries
	if length <= values.NoticesKept+node {
		return false, nil
	}
	needs, group, err := q.slowestSubscriber(ctx)
	if err != nil {
		return false, err
	}
	var trim *redis.IntCmd
	switch rdb, stream, most := q.store.Redis(), q.keys.Rebuilt(), min(length-values.NoticesKept, mostTrimmed); {
	case group == "":
		trim = rdb.XTrimMaxLenApprox(ctx, stream, values.NoticesKept, most)
	case length > values.MostNotices+node:
		trim = rdb.XTrimMaxLenApprox(ctx, stream, values.MostNotices, most)
	default:
		trim = rdb.XTrimMinIDApprox(ctx, stream, needs.String(), most)
	}
	return trim.Val() > mostTrimmed/2, trim.Err()
}
