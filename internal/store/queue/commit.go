package queue

import (
	"slices"
	"strconv"

	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/delivery"
)

// commit stores a result and announces it, in one step.
func (tx *transaction) commit(e *entry, ending Ending) Outcome {
	r, run := ending.Result, e.Run
	outcome := Outcome{Kind: Unchanged}
	if run.Burst.Exists() {
		outcome.Staleness = max(tx.now.Sub(run.Burst.First), 0).Duration()
	}

	tags := r.Tags
	if e.Audit.Until != 0 && e.before.Value.Tags != "" { // an event for an old tag would explain a change too
		tags = slices.Compact(slices.Sorted(slices.Values(slices.Concat(tags, split(tx.get(tagsField(e.name)))))))
	}
	digest := tagsDigest(tags)
	isChanged := e.Succeed(state.Result{
		Digest: r.digest, Changed: r.Changed, Tags: digest, TTL: state.ToMillis(r.TTL), Absent: r.Absent, InDoubt: r.InDoubt, Built: tx.clock.past(),
	})
	if heard := tx.missedTag(r.Tags, run.Claimed); run.Claimed.Before(heard) {
		e.MissTag(heard)
	}
	e.result = r
	tx.save(e)
	tx.countUp(rebuildsField)

	// A refresh gives no new life, so the value may have expired meanwhile.
	if e.Value.Exists() && digest != e.before.Value.Tags {
		tx.saveTags(e.name, tags)
	}
	if isChanged {
		outcome.Kind = Stored
		tx.notify(e, ending.Rebuild)
	}
	// The dependents of a dormant key have been rebuilt without it, perhaps for a change that is undone by now.
	if wasDormant := e.before.Value.IsOutdated; (isChanged || wasDormant) && len(r.Dependents) > 0 {
		tx.tellDependents(delivery.BuiltField, store.JSON(r.Dependents))
	}
	return outcome
}

func (tx *transaction) notify(e *entry, r *Rebuild) {
	const toMillisecond = "2006-01-02T15:04:05.000Z"
	fence := strconv.FormatInt(r.Fence, 10)
	payload := `{"aggregate":"` + tx.Aggregate + `","key":` + store.JSON(e.name) + `,"version":` + fence +
		`,"built_at":"` + e.Value.Built.UTC().Format(toMillisecond) + `","absent":` + strconv.FormatBool(e.result.Absent) +
		`,"reason":` + store.JSON(r.Reason) + `,"events":` + strconv.Itoa(r.Events) + "}"
	stream := tx.keys.Rebuilt()
	tx.do("xadd", stream, "*", "_watermill_message_uuid", tx.keys.Named(fence+":"+e.name), "payload", payload)
	tx.do("publish", stream, payload)
	tx.wakesWatchers = true
}
