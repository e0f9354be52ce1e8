package queue_test

import (
	"slices"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/store/values"
)

// The model's steps. Each checks Redis's answer against what the model knows.

func (m *model) readSome(count int) {
	m.held, m.unread = append(m.held, m.read(count)), m.unread-count
}

func (m *model) markHeld(i int) {
	if i < len(m.held) {
		batch := m.held[i]
		m.held, m.marked = slices.Delete(m.held, i, i+1), append(m.marked, batch)
		m.mark(batch)
	}
}

func (m *model) wait(d time.Duration) {
	m.pass(d)
	if d > lease {
		for _, r := range m.live() {
			m.lost, m.keys[r.Key].owner = append(m.lost, r), nil
		}
	}
}

// catchUp ends ingest, after which a value is stale exactly if it lacks a change.
func (m *model) catchUp() {
	if m.unread > 0 {
		m.readSome(m.unread)
	}
	_, err := m.queue.CatchUp(m.ctx, parse)
	require.NoError(m.t, err)
	for hasWalked := true; hasWalked; {
		hasWalked = m.walk()
	}
	for _, key := range modelKeys {
		if k, value := m.keys[key], m.checkValue(key); value != nil {
			require.Equal(m.t, k.stored.saw < k.changes, value.IsStale(), "the stale mark of %q", key)
		}
	}
}

func (m *model) claimNew(worker *queue.Queue, slots int) {
	claimed := slices.Concat(m.take(worker, m.newClaim(slots)).Calls...)
	require.LessOrEqual(m.t, len(claimed), slots)
	for _, rebuild := range claimed {
		k := m.keys[rebuild.Key]
		require.Nil(m.t, k.owner, "two owners of %q", rebuild.Key)
		require.Greater(m.t, rebuild.Fence, k.fence, "fences only rise")
		require.True(m.t, k.stored == nil || k.stored.saw < k.changes, "a needless rebuild of %q", rebuild.Key)
		k.owner, k.fence, k.gaveUp = &run{Rebuild: rebuild, saw: k.changes}, rebuild.Fence, nil
	}
	if m.policy.Concurrency > 0 {
		require.LessOrEqual(m.t, len(m.live()), m.policy.Concurrency)
	}
}

func (m *model) renew(r *run) {
	renewed, err := m.queue.Renew(m.ctx, lease, []*queue.Rebuild{r.Rebuild})
	require.NoError(m.t, err)
	require.Equal(m.t, []bool{m.keys[r.Key].owner == r}, renewed, "only the owner renews")
}

func (m *model) commitLive() {
	for _, r := range m.live() {
		m.commitRun(r)
	}
}

func (m *model) commitRun(r *run) {
	m.lost = slices.DeleteFunc(m.lost, func(lost *run) bool { return lost == r })
	k, want, announced := m.keys[r.Key], queue.Fenced, 0
	if k.owner == r {
		want = queue.Unchanged
		if k.stored == nil || k.stored.data() != r.data() {
			require.Greater(m.t, r.Fence, k.version, "versions only rise")
			want, k.version, announced = queue.Stored, r.Fence, 1
		}
		k.owner, k.stored = nil, r
	}
	require.Equal(m.t, want, m.commit(r.Rebuild, r.data()))

	value, notices := m.checkValue(r.Key), m.notices(m.cursor)
	require.Len(m.t, notices, announced)
	for _, notice := range notices {
		require.Equal(m.t, event.Notification{
			Aggregate: aggregate, Key: r.Key, Version: value.Version, BuiltAt: value.BuiltAt, Events: r.Events,
		}, notice.Notification)
		m.cursor = notice.ID
	}
}

func (m *model) failRun(r *run, fault *state.Fault) {
	m.lost = slices.DeleteFunc(m.lost, func(lost *run) bool { return lost == r })
	m.end(queue.Ending{Rebuild: r.Rebuild, Fault: fault})
	if k := m.keys[r.Key]; k.owner == r {
		k.owner = nil
		if fault != nil && fault.Permanent {
			k.gaveUp = r
		}
	}
	m.checkValue(r.Key)
}

// ask reads as one who holds the receipt of the key's nth change, or none for 0.
func (m *model) ask(key string, nth int, fresh bool) {
	k, need := m.keys[key], queue.Need{Fresh: fresh}
	if nth > 0 {
		need.After = k.events[nth-1]
	}
	answer := m.request(key, need)
	require.Contains(m.t, []queue.Status{queue.RequestOK, queue.RequestFailed}, answer.Status)
	require.Equal(m.t, k.stored != nil, answer.Value != nil)
	if k.stored != nil {
		require.Equal(m.t, k.stored.saw >= nth, !answer.Covers.Before(need.After), "a value covers the changes that it saw")
	}
}

func (m *model) checkValue(key string) *values.Value {
	k, value := m.keys[key], m.value(key)
	require.Equal(m.t, k.stored != nil, value != nil, "whether %q has a value", key)
	if value != nil {
		require.Equal(m.t, k.stored.data(), string(value.Data))
		require.Equal(m.t, k.version, value.Version)
	}
	return value
}

// work is a healthy fleet: it rebuilds until time brings nothing more.
func (m *model) work() {
	m.catchUp()
	for round, idle := 0, 0; idle < 3; round++ { // a dead worker's key must be found, and may back off once
		require.Less(m.t, round, 20, "the work never ends")
		m.wait(2 * lease)
		m.claimNew(m.queue, len(modelKeys))
		idle++
		for _, r := range m.live() {
			m.commitRun(r)
			idle = 0
		}
	}
}

// drain checks that no change was lost, and that nothing is left behind.
func (m *model) drain() {
	m.work()
	for _, key := range modelKeys {
		k, parked := m.keys[key], m.state(key).State == "parked"
		if parked {
			require.NotNil(m.t, k.gaveUp, "%q is parked with no permanent failure", key)
			require.Equal(m.t, k.changes, k.gaveUp.saw, "%q is parked in spite of a later change", key)
			m.change(event.Invalidation{Key: key})
			m.work()
		}
	}

	var stored int64
	for _, key := range modelKeys {
		if k := m.keys[key]; m.checkValue(key) != nil {
			require.Equal(m.t, k.changes, k.stored.saw, "a change of %q was lost", key)
			stored++
		} else {
			require.False(m.t, k.wanted, "%q was never built", key)
		}
	}
	_, err := m.queue.Sweep(m.ctx)
	require.NoError(m.t, err)
	stats := m.stats()
	require.Equal(m.t, queue.Stats{IsKnown: true, Keys: stored, Events: stats.Events, Rebuilds: stats.Rebuilds, Proof: stats.Proof}, stats)
	require.Equal(m.t, m.sent, stats.Events, "each event counts once")
	for _, set := range []string{"waiting:*", "leases", "calls", "walking", "stale", "awaited", "failing"} {
		require.Empty(m.t, m.rdb.Keys(m.ctx, prefix+set).Val())
	}
}
