package queue

import (
	"context"
	"slices"

	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/delivery"
	"github.com/settle/settle/internal/store/values"
)

// An entry is a key that a step has loaded. Save it once.
type entry struct {
	state.Key
	name      string
	before    state.Record // as Redis's sets reflect it
	isStored  bool
	isDamaged bool
	isPurged  bool       // its value goes, even if no record tells of it
	isOurs    bool       // the step ends its rebuild
	notBefore state.Time // no rebuild may start sooner
	result    *Result    // that Succeed has taken
	hops      int        // of the news that the step brings
}

func (tx *transaction) load(key string) entry {
	stored := tx.get(key)
	record, damage := state.Decode(stored)
	return entry{Key: record.At(tx.now, &tx.definition.Policy), name: key, before: record, isStored: stored != "", isDamaged: damage != nil}
}

// save writes a record, and all that follows from it: the value's life, and the key's place in each set.
func (tx *transaction) save(e *entry) {
	if e.ShouldRest() {
		tx.restUnlessWatched(e)
	}
	e.Settle(e.notBefore)
	before, after, k := &e.before, &e.Record, tx.keys
	if *before == *after && !e.isDamaged && !e.isPurged {
		return
	}
	if before.Run.Exists() && !e.isOurs {
		tx.giveWay(e.name)
	}
	if e.isDamaged {
		tx.dropDamaged(e.name)
	}
	tx.saveValue(e)
	tx.savePlace(e.name, before.Place, after.Place)
	tx.rescore(k.stale(), e.name, staleSince(before), staleSince(after))
	tx.rescore(k.failing(), e.name, failedAt(before), failedAt(after))
	tx.rescore(k.awaited(), e.name, before.Readers.Waiting, after.Readers.Waiting)
	tx.saveDormancy(e)
	if before.Readers.Waiting != 0 && after.Readers.Waiting == 0 {
		tx.answered = append(tx.answered, e.name)
	}
	if before.Run.Exists() && !after.Run.Exists() {
		tx.countDown(runningField)
	}
	if after.IsZero() {
		tx.zrem(k.index(), e.name)
	} else if !e.isStored {
		tx.zadd(k.index(), 0, e.name)
	}
	tx.set(e.name, after.Encode())
}

// dropDamaged takes a key out of the sets that its unreadable record may have put it in. Its value goes too, so the next read builds it.
func (tx *transaction) dropDamaged(key string) {
	for _, set := range []string{tx.keys.stale(), tx.keys.failing(), tx.keys.awaited(), tx.keys.dormant()} {
		tx.do("zrem", set, key) // not as a row, which could come after one that adds it again
	}
	tx.saveTags(key, nil)
	tx.passOn(delivery.Unbuilt{Key: key, Reason: "its record was damaged"})
}

// staleSince leaves out a key that is refused, since no rebuild will ever come for it.
func staleSince(r *state.Record) state.Time {
	if r.Failure.Invalid && r.Failure.Parked {
		return 0
	}
	return r.OwedSince()
}

func failedAt(r *state.Record) state.Time {
	if r.Failure.Count == 0 {
		return 0
	}
	return r.LastRebuild
}

// expiryOf returns none while the value must outlast its life.
func expiryOf(r *state.Record) state.Time {
	if r.HoldsValue() {
		return 0
	}
	return r.Value.Expires
}

func (tx *transaction) saveValue(e *entry) {
	value, expiry := tx.keys.Value(e.name), expiryOf(&e.Record)
	switch {
	case !e.Value.Exists():
		if e.before.Value.Exists() || e.isDamaged || e.isPurged {
			tx.row(&tx.commands, commandHead{"del", tx.scripted[1]}, value)
		}
		if e.before.Value.Tags != "" || e.Value.Tags != "" {
			tx.saveTags(e.name, nil)
			// No tag can find the key from now on, so dependents that outlive it would never hear. As a
			// prefix, the change reaches only those that have a value.
			tx.passOn(delivery.Unbuilt{Key: e.name, IsPrefix: true, Reason: "its source is gone"})
		}
	case e.result != nil:
		stored := values.Encode(&e.Value, e.result.Took, e.result.ContentType, e.result.Data)
		if expiry == 0 {
			tx.do("set", value, stored)
		} else {
			tx.do("set", value, stored, "pxat", int64(expiry))
		}
	case expiry == expiryOf(&e.before):
	case expiry == 0:
		tx.do("persist", value)
	default:
		tx.do("pexpireat", value, int64(expiry))
	}
}

func (tx *transaction) savePlace(key string, before, after state.Place) {
	if before == after {
		return
	}
	if before.Lane != "" && (before.Lane != after.Lane || before.Tenant != after.Tenant) {
		tx.zrem(tx.keys.lane(before.Lane, before.Tenant), key)
	}
	if after.Lane == "" {
		return
	}
	lane := tx.keys.lane(after.Lane, after.Tenant)
	tx.zadd(lane, after.At, key)
	if after.Tenant != "" { // its turn comes with its first key, but not before those that are waiting
		const microseconds = 1000
		tx.row(&tx.commands, commandHead{"zadd", tx.keys.tenants(), "lt"}, int64(max(after.At, tx.now))*microseconds, lane)
	}
	// A worker that knows of the earlier time will learn of the later then.
	if isPutOff := before.Lane == after.Lane && before.At < after.At; after.Lane != state.Tidy && !isPutOff {
		tx.soonest = state.Earliest(tx.soonest, after.At)
	}
}

// forget drops all that is known of a key. A running rebuild can no longer commit.
func (tx *transaction) forget(e *entry) {
	if e.OwedSince() != 0 {
		tx.passOn(delivery.Unbuilt{Key: e.name, Reason: e.Pending.Reason})
	}
	e.Forget()
}

// passOn tells dependents of a change that no rebuild will.
func (tx *transaction) passOn(change delivery.Unbuilt) {
	// Two processes can form a cycle of on_change that neither sees. Only an unchanged
	// result would end it, and what is passed on unbuilt has none.
	const mostHops = 32
	change.Hops++
	if tx.definition.Wiring.Dependents != nil && change.Hops <= mostHops {
		tx.tellDependents(delivery.UnbuiltField, store.JSON([]delivery.Unbuilt{change}))
	}
}

func (tx *transaction) tellDependents(field, list string) {
	tx.row(&tx.commands, commandHead{"xadd", tx.keys.Dependents(), "*"}, field, list)
	tx.forwards = true
}

// eachKey makes a step for each key, which loads it, changes it and saves it.
func (tx *transaction) eachKey(keys []string, change func(i int, e *entry)) []step {
	steps := make([]step, len(keys))
	for i, key := range keys {
		steps[i] = func() {
			e := tx.load(key)
			change(i, &e)
			tx.save(&e)
		}
	}
	return steps
}

// update looks keys up, and changes each.
func (tx *transaction) update(ctx context.Context, keys []string, change func(i int, e *entry)) error {
	if err := tx.look(ctx, slices.Clip(keys)...); err != nil {
		return err
	}
	return tx.run(ctx, tx.eachKey(keys, change), nil)
}
