package queue

import (
	"slices"

	"github.com/settle/settle/internal/state"
)

// A round is what one call of apply.lua checks and does.
type round struct {
	now       state.Time
	patience  state.Millis // how far Redis's time may be from that
	owner     byte         // of what is added now
	mustApply bool         // that owner has written, or has guessed a field
	isNoting  bool         // it notes the worker's definition, so it cannot require that

	expires  state.Time // nothing may apply from then on
	guards   []guard
	commands []*command
	closing  []*command // on the state hash. A script that fails is not rolled back, so records come last
	open     map[commandHead]*command
	bounded  string
	bound    int
	isHeldUp bool // a step has lost to a reservation

	// To publish:
	soonest       state.Time // when the first key that was placed is due
	forwards      bool
	answered      []string // keys whose readers need wait no longer
	wakesWatchers bool
	voided        string // why, if the round voids the aggregate
}

// The owners, as apply.lua has them. Those between are steps.
const (
	lastOwner  = 0
	mostOwners = 250
	everyone   = 255
)

// mostWords keeps a command well within what Lua can unpack.
const mostWords = 1000

type guard struct {
	owner        byte
	field, value string
}

// A commandHead is a command's words before its rows. Those at its end may be missing.
type commandHead [3]string

type command struct {
	layout []byte
	words  []any
}

// do adds a command, of up to 510 words.
func (r *round) do(words ...any) {
	r.mustApply = true
	const widest = 255
	head := max(len(words)-widest, 0)
	r.commands = append(r.commands, &command{layout: []byte{byte(head), byte(len(words) - head), r.owner}, words: words})
}

// row adds words to a command that many owners share.
func (r *round) row(list *[]*command, h commandHead, words ...any) {
	r.mustApply = true
	c := r.open[h]
	if c == nil || len(c.words)+len(words) > mostWords {
		c = new(command)
		for _, word := range h[:2] {
			c.words = append(c.words, word)
		}
		if h[2] != "" {
			c.words = append(c.words, h[2])
		}
		c.layout = []byte{byte(len(c.words)), byte(len(words))}
		if r.open == nil {
			r.open = map[commandHead]*command{}
		}
		r.open[h], *list = c, append(*list, c)
	}
	c.layout, c.words = append(c.layout, r.owner), append(c.words, words...)
}

func (r *round) zadd(set string, score state.Time, member string) {
	r.row(&r.commands, commandHead{"zadd", set}, int64(score), member)
}

func (r *round) zrem(set, member string) { r.row(&r.commands, commandHead{"zrem", set}, member) }

// rescore keeps a member in a set for as long as it has a score.
func (r *round) rescore(set, member string, before, after state.Time) {
	if after == 0 && before != 0 {
		r.zrem(set, member)
	} else if after != before {
		r.zadd(set, after, member)
	}
}

// set writes a field of the state hash, or deletes it if the value is empty.
func (tx *transaction) set(field, value string) {
	if value == "" {
		tx.row(&tx.closing, commandHead{"hdel", tx.scripted[0]}, field)
	} else {
		tx.row(&tx.closing, commandHead{"hset", tx.scripted[0]}, field, value)
	}
}

func (r *round) countUp(tally string)   { r.row(&r.closing, commandHead{tally, ""}) }
func (r *round) countDown(tally string) { r.row(&r.closing, commandHead{tally, "-"}) }

// encode adds the round to a script's arguments.
func (r *round) encode(args []any) []any {
	commands, size := slices.Concat(r.commands, r.closing), 3+2*len(r.guards)
	for _, c := range commands {
		size += 1 + len(c.words)
	}
	owners := make([]byte, len(r.guards))
	args = append(slices.Grow(args, size), r.bounded, r.bound, owners)
	for i := range r.guards {
		owners[i], args = r.guards[i].owner, append(args, &r.guards[i].field)
	}
	for i := range r.guards {
		args = append(args, &r.guards[i].value)
	}
	for _, c := range commands {
		args = append(append(args, c.layout), c.words...)
	}
	return args
}
