package ops

import (
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/settle/settle/internal/store/fleet"
)

// endOf says what happens at an Inspection's Until.
var endOf = map[State]string{
	Debouncing: "the debounce ends",
	Cooldown:   "the cooldown ends",
	Running:    "the lease ends, unless it is renewed",
	Retrying:   "the next try may start",
}

// explain puts a state into words, with what to do about it.
func (s survey) explain(in Inspection) string {
	left := Brief(in.Until.Sub(in.Now))
	if s.redis.isReadOnly && slices.Contains([]State{Capped, Running, NoWorker}, in.State) {
		return "The rebuild cannot go on." // a caveat says why
	}
	switch in.State {
	case Fresh:
		return "The value covers every event that workers have read."
	case NotProved:
		return "No event is waiting for this key."
	case Overdue:
		late := fmt.Sprintf("The refresh is %s overdue.", Brief(in.Now.Sub(in.RefreshAt)))
		if in.CappedBy == "" {
			return late // a caveat says why
		}
		return late + " " + s.explainCap(in)
	case Missing:
		if in.Error != "" {
			return "The key has no value. Its last rebuild failed, and is not retried, since no event asked for it. A read tries again."
		}
		return "The key has no value, and none is on the way. A read builds it."
	case Debouncing:
		return fmt.Sprintf("Waiting for the burst to settle. With no further event, the rebuild starts in %s.", left)
	case Cooldown:
		return fmt.Sprintf("The last rebuild was too recent. The cooldown ends in %s.", left)
	case Capped:
		return s.explainCap(in)
	case Running:
		if slices.ContainsFunc(s.workers, func(w fleet.Worker) bool { return w.ID == in.Worker }) {
			return "A worker is rebuilding the value."
		}
		return fmt.Sprintf("The worker that was rebuilding the value has gone silent. Its lease ends in %s, and then another takes over.", left)
	case Retrying:
		if !in.Stale {
			return fmt.Sprintf("The last rebuild failed. The next may start in %s.", left)
		}
		return fmt.Sprintf(`The last rebuild failed. The next starts in %s, or at once after an event with "now".`, left)
	case Parked:
		return "The last rebuild failed with a permanent error, or was the last of its max_attempts. Only a new event starts another."
	case Dormant:
		return "The value has gone without a rebuild, since nobody has read it within dormant_after. The next read waits for one."
	case Paused:
		return fmt.Sprintf(`The aggregate is paused until "settle resume %s".`, s.name)
	case NoWorker:
		if s.hint != "" {
			return "No worker has announced this aggregate" + s.hint
		}
		return "No live worker handles this aggregate. Its events wait until one starts."
	}
	return ""
}

func (s survey) explainCap(in Inspection) string {
	switch in.CappedBy {
	case ByBreaker:
		return "The rebuild is due, but waits for the source to come back."
	case ByRedisMemory:
		return "The rebuild is due, but Redis is past its maxmemory. Raise that, or purge keys."
	case ByConcurrency:
		return fmt.Sprintf("The rebuild is due, but the aggregate is at its concurrency cap of %d. More workers would not help.", s.definition.Concurrency)
	}
	return "The rebuild is due, and waits for a free slot. If this lasts, add workers or raise SETTLE_CONCURRENCY."
}

// caveats tell what the state alone would hide.
func (s survey) caveats(in Inspection) (caveats []string) {
	if in.Unproved != nil {
		caveats = append(caveats, "The value is unproved, so it reads as stale, since "+in.Unproved.Reason+".")
	} else if all := unprovedOf(s.stats.Proof); all != nil && all.Keys == 0 && in.Version != 0 {
		caveats = append(caveats, "The value is fresh only for max_lag after each rebuild, since "+all.Reason+".")
	}
	if s.stats.Paused && in.State != Paused {
		caveats = append(caveats, "The aggregate is paused, so no rebuild will start.")
	}
	if s.stats.BreakerError != "" {
		caveats = append(caveats, "The aggregate's breaker is open, since most of its rebuilds fail: "+s.stats.BreakerError)
	}
	caveats = append(caveats, s.troubleSentences()...)
	if len(s.workers) == 0 && in.State != NoWorker {
		caveats = append(caveats, "No live worker handles this aggregate.")
	}
	if in.Stale && in.State != Parked {
		return caveats // a further event would not change the answer
	}
	if in.Backlog > 0 {
		caveats = append(caveats, fmt.Sprintf("Unread events may still concern this key: the backlog is %d.", in.Backlog))
	}
	if s.stats.Walks > 0 {
		caveats = append(caveats, "An invalidation of a prefix, a tag or all keys is under way and may still reach this key.")
	}
	return caveats
}

func (s survey) troubleSentences() (sentences []string) {
	for _, warning := range slices.Concat(s.redis.warnings, standbyWarning(s.name, s.workers), disagreement(s.name, s.workers)) {
		sentences = append(sentences, strings.ToUpper(warning[:1])+warning[1:]+".")
	}
	return sentences
}

// Brief writes d no more exactly than a person reads it: 340ms, 2.5s, 3m20s, 26h5m.
func Brief(d time.Duration) string {
	switch {
	case d < time.Second:
		return max(d, 0).Round(time.Millisecond).String()
	case d < time.Minute:
		return d.Round(100 * time.Millisecond).String()
	case d < time.Hour:
		return d.Round(time.Second).String()
	}
	return strings.TrimSuffix(d.Round(time.Minute).String(), "0s")
}
