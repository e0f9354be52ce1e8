package store

import (
	"cmp"
	"context"
	"embed"
	"encoding/json"
	"errors"
	"strconv"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store/script"
)

//go:embed reading.lua
var sources embed.FS

var readingScript = script.New(script.Files{sources}, "reading")

// A Reading is how far an aggregate's events had come at one moment. It is the one
// watermark: proofs and waits both compare a reading with an earlier one.
type Reading struct {
	Now                  state.Time
	IsKnown              bool // a worker has prepared the aggregate; all else is zero unless so
	MaxLag, DormantAfter state.Millis
	End                  state.Position
	Cursor               state.ID
	Vouch                state.Vouch
	Voided               Void // the last

	// The oldest event that is yet to be marked, to be walked for a prefix or a tag, and to be walked for all. Each may be nil.
	Unmarked, Walk, WalkOfAll *state.Position

	History, StoredHistory History
	// Uncounted is how many more entries Redis has counted up to the cursor than marks have, if that can be told.
	Uncounted, Passed int64
	IsCounted         bool // marks have a count at all

	hasGap, isStreamGone bool
}

// A Void says when, and why, all of an aggregate's values were last made stale for want of proof.
type Void struct {
	At    state.Time `json:"at"`
	Cause string     `json:"cause"`
}

// Read takes a reading, in time that does not grow with the aggregate.
func (s *Store) Read(ctx context.Context, aggregate string) (Reading, error) {
	pipe := s.rdb.Pipeline()
	result := s.queueReading(ctx, pipe, s.Keys(aggregate))
	_, _ = pipe.Exec(ctx)
	r, err := result()
	if errors.Is(err, script.ErrOutOfOrder) {
		return s.Read(ctx, aggregate)
	}
	return r, err
}

func (s *Store) queueReading(ctx context.Context, pipe redis.Pipeliner, k Keys) (result func() (Reading, error)) {
	scripted := readingScript.QueueInOrder(ctx, s.rdb, pipe, []string{k.State(), k.Events(), k.Walks()})
	server := s.queueServer(ctx, pipe, k)
	return func() (r Reading, err error) {
		reply, err := scripted()
		if err != nil {
			return r, err
		}
		if err := r.parse(reply); err != nil || !r.IsKnown {
			return r, cmp.Or(s.JudgeFormat(formatIn(reply)), err)
		}
		r.History.Server, err = server()
		return r, err
	}
}

// formatIn returns none during a migration, in which there is just nothing to tell.
func formatIn(reply script.Reply) string {
	_, head := reply.Int(), reply.List()
	return strings.TrimPrefix(head.Text(), Migrating)
}

func (r *Reading) parse(reply script.Reply) error {
	r.Now, r.MaxLag = state.Time(reply.Int()), state.DefaultMaxLag
	head, walks, stream := reply.List(), reply.List(), reply.List()
	r.IsKnown = head.Text() == Format
	if !r.IsKnown {
		return nil
	}
	r.End.Epoch = state.Time(head.Int())
	r.History.Epoch = r.End.Epoch
	highest, _ := state.ParseID(head.Text())
	r.Cursor, _ = state.ParseID(head.Text())
	passed, err := strconv.ParseInt(head.Text(), 10, 64)
	r.Passed, r.IsCounted = passed, err == nil

	var policy state.Policy
	for _, into := range []any{&r.StoredHistory, &r.Voided, &r.Vouch, &policy} {
		if text := head.Text(); text != "" {
			if err := json.Unmarshal([]byte(text), into); err != nil {
				return errors.Join(err, ErrForeign)
			}
		}
	}
	r.MaxLag, r.DormantAfter = cmp.Or(policy.MaxLag, state.DefaultMaxLag), policy.DormantAfter

	for len(walks) > 0 {
		low, name, _ := strings.Cut(walks.Text(), " ")
		if name == "" {
			r.WalkOfAll = new(state.ParsePosition(low))
		} else if r.Walk == nil {
			r.Walk = new(state.ParsePosition(low))
		}
	}
	r.parseStream(stream, highest)
	return nil
}

func (r *Reading) parseStream(stream script.Reply, highest state.ID) {
	r.End.ID, _ = state.ParseID(stream.Text())
	added, length, groups, ids := stream.Int(), stream.Int(), stream.Int(), stream.List()
	r.isStreamGone = groups == 0 || r.End.ID.Before(highest)
	if serverCounts := added >= 0; !r.Cursor.Before(r.End.ID) {
		if serverCounts && !r.isStreamGone {
			r.Uncounted = added - r.Passed
		}
		return
	}

	next, hasNext := state.ParseID(ids.Text())
	isCursorThere := hasNext && next == r.Cursor
	if isCursorThere {
		next, hasNext = state.ParseID(ids.Text())
	}
	// An app may trim what has been marked, but no more than that.
	r.hasGap = !hasNext || !isCursorThere && r.IsCounted && added-length > r.Passed
	if r.hasGap {
		next = r.Cursor.Next()
	}
	r.Unmarked = new(r.End.At(next))
}

// Loss says why the aggregate must be voided, if it must.
func (r *Reading) Loss() string {
	if r.Uncounted > 0 && r.IsCounted {
		return EventsLost
	}
	return r.History.lossSince(r.StoredHistory)
}

// EventsLost is why an aggregate is voided whose stream lacks events that were never marked.
const EventsLost = "events were trimmed or deleted before they were marked"

// HasMarked reports whether the events that earlier had have reached their keys. An all has once it is in the void.
func (r *Reading) HasMarked(earlier *Reading) bool {
	return r.IsKnown && !r.isStreamGone && r.HasPassed(earlier, r.Unmarked) && r.HasPassed(earlier, r.Walk)
}

// HasPassed reports whether an event that is still waiting came after those that earlier had. It may be nil.
func (r *Reading) HasPassed(earlier *Reading, waiting *state.Position) bool {
	return waiting == nil || earlier.End.Before(*waiting) && earlier.End.Epoch == r.End.Epoch
}

// arrivalOf cannot tell the age of an event whose ID is well ahead of the clock. All that follow such a one are, too.
func (r *Reading) arrivalOf(id state.ID) state.Time {
	if id.Ms > uint64(r.Now.Add(state.Pace(r.MaxLag))) {
		return state.LongAgo
	}
	return id.Time(r.Now)
}

// doubts needs no worker to be alive: a stream that has nothing unmarked is its own proof.
func (r *Reading) doubts() (doubts []state.Doubt) {
	const startOne = "; start one, or see why its workers are stuck"
	add := func(cause state.Cause, asOf state.Time, detail string) {
		doubts = append(doubts, state.Doubt{AsOf: asOf, Cause: cause, Detail: detail})
	}
	switch loss := r.Loss(); {
	case !r.IsKnown:
		add(state.NoWorker, state.LongAgo, "none has prepared the aggregate"+startOne)
	case loss != "":
		add(state.Lost, state.LongAgo, loss+"; a worker rebuilds all keys")
	case r.isStreamGone:
		add(state.Lost, state.LongAgo, streamDeleted+"; a worker rebuilds all keys")
	case r.hasGap:
		add(state.Lost, r.arrivalOf(r.Cursor), EventsLost+"; a worker rebuilds all keys")
	case r.Unmarked != nil:
		add(state.Backlog, r.arrivalOf(r.Unmarked.ID), "no worker has read them yet"+startOne)
	}
	if r.Walk != nil {
		add(state.Backlog, r.arrivalOf(r.Walk.ID), "a prefix or a tag is on its way through the keys; this ends by itself while a worker runs")
	}

	// A worker that waits for marks writes no vouch. Then they are the cause.
	const missedTurns = 3
	isUnattended := r.Now.Sub(r.Vouch.At) > missedTurns*state.Pace(r.MaxLag)
	stall := state.Doubt{Cause: state.NoWorker, Detail: "none has looked at its feeds lately" + startOne}
	if waiting := state.NewProof(doubts).Whole(); waiting != nil && r.Now.Sub(waiting.AsOf) > state.Pace(r.MaxLag) {
		stall = *waiting
	}
	for _, doubt := range r.Vouch.Doubts {
		if isUnattended && doubt.IsWhole() && doubt.Cause == state.Upstream {
			doubt.Detail = stall.Reason()
		} else if isUnattended && doubt.IsWhole() {
			doubt.Cause, doubt.Detail = stall.Cause, stall.Detail
		}
		doubts = append(doubts, doubt)
	}
	return doubts
}
