package queue

import (
	"cmp"
	"context"
	"errors"
	"maps"
	"slices"
	"strconv"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/values"
)

// Stats are an aggregate's fleet-wide counts.
type Stats struct {
	IsKnown    bool // a worker has prepared it, or it has events
	Paused     bool
	Backlog    int64 // events not yet marked
	Walks      int64 // prefixes being walked
	Outgoing   int64 // batches of on_change invalidations not yet forwarded
	Keys       int64 // that have a record
	Pending    int64 // stale, running ones included
	Runnable   int64 // due, and waiting only for a worker's slot
	Running    int64
	Failing    int64 // in retry, or parked
	Requested  int64 // with readers waiting
	Rejected   int64 // entries of the rejected stream
	OldestWait state.Millis
	LastError  string
	Events     int64 // marked, since Redis first saw the aggregate
	Rebuilds   int64 // committed, likewise

	// The keys that are due, by lane, and how many tenants have some.
	DueAwaited, DueEvents, DueRetries, DueBulk, DueTenants int64

	BreakerError  string // why the breaker is open, if it is
	NoRoom        bool   // rebuilds wait for room in Redis
	LaggingGroup  string // keeps the rebuilt stream past half of values.MostNotices
	Notifications int64  // in the stream, if one does
	HeldFor       string // an aggregate whose stream refuses what this one has for it
	HeldBecause   string
	Unretried     []Unretried // the last few, the latest first
	Audits        AuditTotals
	Waste         Waste

	Proof  *store.Proof // nil until a worker has prepared it
	Voided store.Void
}

// An Unretried is a failed rebuild that no event asked for, so that none follows it.
type Unretried struct {
	Key, Error string
	At         state.Time
}

// Stats counts an aggregate's work, in time that does not grow with it.
func (q *Queue) Stats(ctx context.Context) (s Stats, err error) {
	tx, k := q.begin(), q.keys
	err = tx.look(ctx, pausedField, walksField, runningField, eventsField, rebuildsField, breakerField, probeField, noRoomField)
	if errors.Is(err, ErrUnprepared) {
		return tx.statsOfUnprepared(ctx)
	} else if err != nil {
		return s, err
	}
	now := tx.clock.told
	s = Stats{
		IsKnown: true, Paused: tx.known[pausedField] != "", Walks: tx.number(walksField), Running: tx.number(runningField),
		Events: tx.number(eventsField), Rebuilds: tx.number(rebuildsField), BreakerError: tx.breakerError(), NoRoom: tx.lacksRoom(),
	}

	reading, err := q.store.Read(ctx, q.Aggregate)
	if err != nil {
		return s, err
	}
	s.Proof, s.Voided = reading.Proof(), reading.Voided

	pipe, until := q.store.Redis().Pipeline(), strconv.FormatInt(int64(now), 10)
	due := func(lane state.Lane) *redis.IntCmd { return pipe.ZCount(ctx, k.lane(lane, ""), "-inf", until) }
	var calls, notices int64
	counts := map[*int64]*redis.IntCmd{
		&s.Outgoing: pipe.XLen(ctx, k.Dependents()), &s.Rejected: pipe.XLen(ctx, k.Rejected()), &notices: pipe.XLen(ctx, k.Rebuilt()),
		&s.Keys: pipe.ZCard(ctx, k.index()), &s.Pending: pipe.ZCard(ctx, k.stale()), &s.Failing: pipe.ZCard(ctx, k.failing()),
		&s.Requested: pipe.ZCard(ctx, k.awaited()), &calls: pipe.ZCard(ctx, k.calls()),
		&s.DueAwaited: due(state.Awaited), &s.DueEvents: due(state.Events), &s.DueRetries: due(state.Retries), &s.DueBulk: due(state.Bulk),
		&s.DueTenants: pipe.ZCount(ctx, k.tenants(), "-inf", until+"999"),
	}
	oldest, failed := pipe.ZRangeWithScores(ctx, k.stale(), 0, 0), pipe.ZRevRange(ctx, k.failing(), 0, 0)
	held, audits, unretried := pipe.HGetAll(ctx, k.Held()), pipe.HGetAll(ctx, k.audits()), pipe.XRevRange(ctx, k.unretried(), "+", "-")
	waste := q.queueWaste(ctx, pipe)
	if _, err := pipe.Exec(ctx); err != nil {
		return s, err
	}
	s.Waste = waste()
	for count, cmd := range counts {
		*count = cmd.Val()
	}
	if dependents := slices.Sorted(maps.Keys(held.Val())); len(dependents) > 0 {
		s.HeldFor, s.HeldBecause = dependents[0], held.Val()[dependents[0]]
	}
	since := state.Earliest(lowestScore(oldest), now)
	if tx.unmarked != nil {
		since = min(since, tx.unmarked.Time(now))
	}
	s.OldestWait = now.Sub(since)

	err = cmp.Or(s.Audits.parse(audits.Val()), tx.countBacklog(ctx, &s), tx.countTenants(ctx, &s), tx.readFailures(ctx, &s, failed.Val(), unretried.Val()))
	if err == nil && notices >= values.MostNotices/2 {
		if _, s.LaggingGroup, err = q.slowestSubscriber(ctx); s.LaggingGroup != "" {
			s.Notifications = notices
		}
	}
	if !s.Paused && s.BreakerError == "" && !s.NoRoom {
		s.Runnable = s.DueAwaited + s.DueEvents + s.DueRetries + s.DueBulk
	}
	if limit := int64(tx.definition.Concurrency); limit > 0 { // keys that the cap holds back would not run on more replicas either
		s.Runnable = min(s.Runnable, max(limit-calls, 0))
	}
	return s, err
}

func (tx *transaction) statsOfUnprepared(ctx context.Context) (s Stats, err error) {
	pipe := tx.store.Redis().Pipeline()
	backlog, rejected, first := pipe.XLen(ctx, tx.keys.Events()), pipe.XLen(ctx, tx.keys.Rejected()), pipe.XRangeN(ctx, tx.keys.Events(), "-", "+", 1)
	paused := pipe.HMGet(ctx, tx.keys.State(), pausedField)
	if _, err := pipe.Exec(ctx); err != nil {
		return s, err
	}
	s = Stats{Backlog: backlog.Val(), Rejected: rejected.Val(), IsKnown: backlog.Val()+rejected.Val() > 0, Paused: paused.Val()[0] != nil}
	for _, entry := range first.Val() {
		id, _ := state.ParseID(entry.ID)
		s.OldestWait = tx.clock.told.Sub(id.Time(tx.clock.told))
	}
	return s, nil
}

// countBacklog goes by the marks' own count, since a trim throws off the lag that Redis gives for a group.
func (tx *transaction) countBacklog(ctx context.Context, s *Stats) error {
	if tx.unmarked == nil {
		return nil
	}
	pipe := tx.store.Redis().Pipeline()
	passed, info := pipe.HGet(ctx, tx.keys.State(), passedField), pipe.XInfoStream(ctx, tx.keys.Events())
	if _, err := pipe.Exec(ctx); store.UnlessNil(err) != nil || info.Err() != nil {
		return cmp.Or(info.Err(), err)
	}
	s.Backlog = info.Val().Length // an upper bound, for when there is no count
	if count, err := passed.Int64(); err == nil && info.Val().EntriesAdded > 0 {
		s.Backlog = min(info.Val().EntriesAdded-count, s.Backlog)
	}
	s.Backlog = max(s.Backlog, 1) // or events that have become a walk since the first look would be in no count
	return nil
}

// countTenants counts the due keys of the first tenants, and one for each of the rest.
func (tx *transaction) countTenants(ctx context.Context, s *Stats) error {
	if s.DueTenants == 0 {
		return nil
	}
	lanes, err := tx.store.Redis().ZRange(ctx, tx.keys.tenants(), 0, min(s.DueTenants, mostOwners)-1).Result()
	if err != nil {
		return err
	}
	counts, err := tx.store.Redis().Pipelined(ctx, func(pipe redis.Pipeliner) error {
		for _, lane := range lanes {
			pipe.ZCount(ctx, lane, "-inf", strconv.FormatInt(int64(tx.clock.told), 10))
		}
		return nil
	})
	s.DueEvents += s.DueTenants - int64(len(lanes))
	for _, count := range counts {
		s.DueEvents += count.(*redis.IntCmd).Val()
	}
	return err
}

// readFailures leaves out an unretried one whose key has been built since.
func (tx *transaction) readFailures(ctx context.Context, s *Stats, lastFailed []string, unretried []redis.XMessage) error {
	const mostShown, shownFor = 5, 3_600_000
	keys := lastFailed
	for _, entry := range unretried {
		id, _ := state.ParseID(entry.ID)
		failure := Unretried{At: state.Time(id.Ms)}
		failure.Key, _ = entry.Values["key"].(string)
		failure.Error, _ = entry.Values["error"].(string)
		isRepeat := slices.ContainsFunc(s.Unretried, func(later Unretried) bool { return later.Key == failure.Key })
		if !isRepeat && len(s.Unretried) < mostShown && tx.clock.told.Sub(failure.At) < shownFor {
			s.Unretried, keys = append(s.Unretried, failure), append(keys, failure.Key)
		}
	}
	err := tx.fetch(ctx, keys...)
	s.Unretried = slices.DeleteFunc(s.Unretried, func(failure Unretried) bool { return valueIn(tx.known[failure.Key]).Fence.Time() >= failure.At })
	for _, key := range lastFailed {
		record, _ := state.Decode(tx.known[key])
		s.LastError = record.Failure.Error
	}
	return err
}
