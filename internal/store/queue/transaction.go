package queue

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/script"
)

// A transaction is steps that each apply whole or not at all, and alone: one whose fields have
// changed in Redis since they were read is run again, and the others stand.
//
// A step reads fields of the state hash with get, which guards them. One that was not looked up
// is taken for empty; if it is not, the guard fails and tells its value.
type transaction struct {
	*Queue
	view
	definition *store.Definition
	format     string // that Redis must have
	drains     bool   // it may write at maxmemory, so that the fleet drains while producers are refused

	known map[string]string
	clock clock
	along func(redis.Pipeliner) // is sent behind the first write, in its round trip

	round
}

// A view is how far an aggregate's events had come at one moment.
type view struct {
	end      state.Position
	cursor   state.ID
	unmarked *state.ID // the oldest event after the cursor, if there is one

	isCounted bool  // see advanceCursor
	missing   int64 // how many entries after the cursor are gone from the stream, at least
}

// waiting is like unmarked, but also knows of events that are gone.
func (v view) waiting() *state.ID {
	if v.missing > 0 || v.unmarked == nil && v.cursor.Before(v.end.ID) {
		return new(v.cursor.Next())
	}
	return v.unmarked
}

// A clock estimates Redis's time from a reply. apply.lua bounds the error.
type clock struct {
	told           state.Time
	sent, answered time.Time // the request and its reply, or zero if the time was told just now
}

// now errs on the late side, so that no wait which counts from it ends early.
func (c clock) now() state.Time { return c.since(c.sent) }

// past errs on the early side, for a time that users see.
func (c clock) past() state.Time { return c.since(c.answered) }

func (c clock) since(at time.Time) state.Time {
	if at.IsZero() {
		return c.told
	}
	return c.told.Add(state.Millis(time.Since(at).Milliseconds()))
}

// A step may be run many times, so it changes nothing outside the transaction but its own results.
type step func()

var errBound = errors.New("a set is at its bound")

func (q *Queue) begin() *transaction {
	tx := &transaction{Queue: q, format: store.Format, known: map[string]string{}}
	if q.worker != nil {
		tx.definition, tx.drains = &q.worker.Definition, true
	}
	return tx
}

// look reads the time, the view and some fields.
func (tx *transaction) look(ctx context.Context, fields ...string) error {
	return tx.lookWith(ctx, tx.store.Redis().Pipeline(), nil, fields...)
}

// lookWith also sends what after adds to the pipeline, whose errors are the caller's to check.
func (tx *transaction) lookWith(ctx context.Context, pipe redis.Pipeliner, after func(), fields ...string) error {
	if tx.worker == nil {
		fields = append(fields, definitionField)
	}
	// The view comes first: a key that was fresh after it has heard all that it says is marked.
	result := lookScript.QueueInOrder(ctx, tx.store.Redis(), pipe, tx.scripted)
	var pages []*redis.SliceCmd
	for page := range slices.Chunk(fields, store.MaxBatch) {
		pages = append(pages, pipe.HMGet(ctx, tx.keys.State(), page...))
	}
	if after != nil {
		after()
	}
	_, _ = pipe.Exec(ctx)
	reply, err := result()
	if errors.Is(err, script.ErrOutOfOrder) {
		return tx.lookWith(ctx, pipe, after, fields...)
	} else if err != nil {
		return err
	}

	tx.clock = clock{told: state.Time(reply.Int())}
	if format := reply.Text(); format != tx.format {
		return cmp.Or(tx.judgeFormat(format), ErrUnprepared)
	}
	tx.view = view{end: state.ParsePosition(reply.Text())}
	tx.cursor, _ = state.ParseID(reply.Text())
	if id, ok := state.ParseID(reply.Text()); ok {
		tx.unmarked = &id
	}
	tx.isCounted, tx.missing = reply.Bool(), reply.Int()
	for i, page := range pages {
		if page.Err() != nil {
			return page.Err()
		}
		tx.learn(fields[i*store.MaxBatch:], page.Val())
	}
	if tx.worker == nil {
		tx.definition = new(store.Definition)
		if json.Unmarshal([]byte(tx.known[definitionField]), tx.definition) != nil {
			return ErrUnprepared
		}
	}
	return nil
}

// fetch reads more fields.
func (tx *transaction) fetch(ctx context.Context, fields ...string) error {
	for page := range slices.Chunk(fields, store.MaxBatch) {
		found, err := tx.store.Redis().HMGet(ctx, tx.keys.State(), page...).Result()
		if err != nil {
			return err
		}
		tx.learn(page, found)
	}
	return nil
}

func (tx *transaction) learn(fields []string, found []any) {
	for i, value := range found {
		tx.known[fields[i]], _ = value.(string)
	}
}

// get returns a field, and makes the step depend on it.
func (tx *transaction) get(field string) string {
	value, isKnown := tx.known[field]
	tx.guards = append(tx.guards, guard{owner: tx.owner, field: field, value: value})
	tx.mustApply = tx.mustApply || !isKnown
	return value
}

// number returns a field as it was looked up, with no guard.
func (tx *transaction) number(field string) int64 {
	n, _ := strconv.ParseInt(tx.known[field], 10, 64)
	return n
}

// run applies the steps, and then last, which applies only once they all have. Either may be missing.
func (tx *transaction) run(ctx context.Context, steps []step, last step) error {
	// Each conflict is another's progress, so this is reached only on a fault.
	const mostFutileRounds = 100
	const reservationPoll = 2 * time.Millisecond
	patience := state.Millis(500)
	for futile := 0; futile < mostFutileRounds; {
		page, rest := steps[:min(len(steps), mostOwners)], steps[min(len(steps), mostOwners):]
		tx.round = round{now: tx.clock.now(), patience: patience}
		for i, step := range page {
			tx.runAs(byte(i+1), step)
		}
		if len(rest) == 0 && last != nil {
			tx.runAs(lastOwner, last)
		}

		lost, err := tx.apply(ctx)
		if errors.Is(err, errLate) {
			patience, futile = min(2*patience, state.ToMillis(time.Minute)), futile+1
			continue
		} else if err != nil {
			return err
		}
		var again []step
		for i, step := range page {
			if lost[byte(i+1)] {
				again = append(again, step)
			}
		}
		if len(lost) == 0 && len(rest) == 0 {
			return nil
		}
		futile++
		if len(again) < len(page) || tx.isHeldUp { // a reservation ends by itself
			futile = 0
		}
		if tx.isHeldUp && !wake.Sleep(ctx, reservationPoll) {
			return context.Cause(ctx)
		}
		steps = slices.Concat(again, rest)
	}
	return errors.New("gave up on writes that always came too late")
}

// runAs drops the guards of a step that has changed nothing, since it does no harm if it was behind.
func (tx *transaction) runAs(owner byte, step step) {
	guards := len(tx.guards)
	tx.owner, tx.mustApply = owner, false
	step()
	if !tx.mustApply {
		tx.guards = tx.guards[:guards]
	}
}

var errLate = errors.New("the time was not as estimated")

// apply sends a round, and returns the owners that must run again.
func (tx *transaction) apply(ctx context.Context) (lost map[byte]bool, err error) {
	if len(tx.guards)+len(tx.commands)+len(tx.closing) == 0 {
		return nil, nil
	}
	tx.owner = everyone
	tx.guards = append(tx.guards, guard{everyone, store.FormatField, tx.format})
	if tx.worker != nil && !tx.isNoting {
		tx.guards = append(tx.guards, guard{everyone, tx.worker.notedField, "1"})
	}
	news, isWaking := tx.announce()
	latest := tx.now.Add(tx.patience)
	if tx.expires != 0 {
		latest = min(latest, tx.expires-1)
	}
	args := tx.encode([]any{int64(tx.now.Add(-tx.patience)), int64(latest), script.Flag(tx.drains)})

	rdb, pipe := tx.store.Redis(), tx.store.Redis().Pipeline()
	result := applyScript.Queue(ctx, rdb, pipe, tx.scripted, args...)
	if tx.along != nil {
		tx.along(pipe)
		tx.along = nil
	}
	_, _ = pipe.Exec(ctx)
	reply, err := result()
	if err != nil {
		return nil, err
	}

	tx.clock = clock{told: state.Time(reply.Int())}
	if isFull := reply.Bool(); tx.worker != nil {
		tx.worker.isFull.Store(isFull)
	}
	switch reply.Text() {
	case "late":
		return nil, errLate
	case "bound":
		return nil, errBound
	}
	for conflicts := reply.List(); len(conflicts) > 0; {
		g, found := tx.guards[conflicts.Int()-1], conflicts.Text()
		switch {
		case g.field == store.FormatField:
			return nil, cmp.Or(tx.judgeFormat(found), ErrUnprepared)
		case g.owner == everyone:
			return nil, ErrUnprepared
		case lost == nil:
			lost = map[byte]bool{}
		}
		lost[g.owner], tx.known[g.field] = true, found
		tx.isHeldUp = tx.isHeldUp || isReservation(g.field, found)
	}
	if isWaking && tx.worker != nil {
		tx.worker.Wake(news)
	}
	if tx.voided != "" && len(lost) == 0 && tx.worker != nil && tx.worker.Voided != nil {
		tx.worker.Voided(tx.voided)
	}
	return lost, nil
}

// announce adds what the round's writes should publish. It does no harm if some of those are lost.
func (tx *transaction) announce() (news Wake, isWaking bool) {
	if tx.wakesWatchers { // this fails the script before it stores a value that it could not announce
		tx.commands = slices.Insert(tx.commands, 0, &command{layout: []byte{0, 2, everyone}, words: []any{"xlen", tx.keys.Rebuilt()}})
	}
	if tx.wakesWatchers || len(tx.answered) > 0 {
		tx.do("publish", tx.keys.Done(), "+"+strings.Join(append(tx.answered, ""), store.Separator))
	}
	news = Wake{Due: delayUntil(tx.soonest, tx.now), Forward: tx.forwards}
	if tx.worker != nil {
		news.From = tx.worker.ID
	}
	isWaking = tx.soonest != 0 || tx.forwards
	if isWaking {
		tx.do("publish", tx.WakeChannel(), news.String())
	}
	return news, isWaking
}
