package delivery

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/settle/settle/event"
)

// The fields of an entry in an aggregate's dependents stream. Each holds a JSON list, and may come many times.
// A script cannot write to a dependent, whose keys may be on another master; so it adds an entry, and a worker carries that on.
const (
	BuiltField   = "built"   // of Dependent
	UnbuiltField = "unbuilt" // of Unbuilt
)

// Unbuilt is a change that must reach an aggregate's dependents with no rebuild to carry it: that of a key
// with no value, or of a prefix, which reaches only the keys that have one. A dependent may outlive its source.
type Unbuilt struct {
	Key      string `json:"key"`
	IsPrefix bool   `json:"is_prefix"`
	Reason   string `json:"reason"`
	Hops     int    `json:"hops"`
}

// A Dependent is an invalidation on its way. One that still needs its
// lookup says all, which is what a worker that does not know the lookup must send.
type Dependent struct {
	event.Invalidation
	Lookup string   `json:"lookup,omitempty"` // the ID of one
	Args   []string `json:"args,omitempty"`
}

// A Forwarder carries an aggregate's changes to those that depend on it.
type Forwarder struct {
	Aggregate string
	Sender    *Sender
	Replicas  int
	// Dependents returns the invalidations that an unbuilt change causes.
	Dependents func(Unbuilt) []Dependent
	// Resolve runs the dependents' lookups.
	Resolve func(context.Context, []Dependent) []event.Invalidation
}

// Forward carries a page of entries on. It deletes them last, so that a crash repeats
// invalidations but loses none. Call it again if there may be more.
func (f Forwarder) Forward(ctx context.Context) (hasMore bool, err error) {
	const page = 100
	s := f.Sender.store
	entries, err := Range(ctx, s, s.Keys(f.Aggregate).Dependents(), "-", "+", page)
	if err != nil || len(entries) == 0 {
		return false, err
	}
	if err := f.deliver(ctx, entries); err != nil {
		return false, err
	}
	ids := make([]string, len(entries))
	for i, entry := range entries {
		ids[i] = entry.ID.String()
	}
	return len(entries) == page, s.Redis().XDel(ctx, s.Keys(f.Aggregate).Dependents(), ids...).Err()
}

func (f Forwarder) deliver(ctx context.Context, entries []Entry) error {
	byHops, err := f.read(entries)
	if err != nil {
		return err
	}
	for hops, dependents := range byHops {
		invs, err := Spread(ctx, f.Sender.store, f.Resolve(ctx, dependents))
		if err != nil {
			return err
		}
		refused, err := f.Sender.Deliver(ctx, invs, f.emitter(hops))
		if err == nil {
			err = f.Sender.Hold(ctx, f.Aggregate, invs, refused)
		}
		if err != nil {
			return err
		}
	}
	return nil
}

// Release sends on what a dependent had refused. Call it again if it sent any.
func (f Forwarder) Release(ctx context.Context) (sentAny bool, err error) {
	return f.Sender.Release(ctx, f.Aggregate, f.emitter(0))
}

func (f Forwarder) emitter(hops int) EmitFunc {
	return func(ctx context.Context, invs ...event.Invalidation) ([]event.Receipt, error) {
		return emit(ctx, f.Sender.store, invs, f.Replicas, hops)
	}
}

// read returns the entries' invalidations, by how many aggregates they have passed unbuilt.
func (f Forwarder) read(entries []Entry) (map[int][]Dependent, error) {
	byHops := map[int][]Dependent{}
	for _, entry := range entries {
		for field := range slices.Chunk(entry.Fields, 2) {
			var (
				built   []Dependent
				unbuilt []Unbuilt
				list    any = &built
			)
			if field[0] == UnbuiltField {
				list = &unbuilt
			}
			if err := json.Unmarshal([]byte(field[1]), list); err != nil {
				return nil, fmt.Errorf("entry %s for dependents: %w", entry.ID, err)
			}
			byHops[0] = append(byHops[0], built...)
			for _, change := range unbuilt {
				byHops[change.Hops] = append(byHops[change.Hops], f.Dependents(change)...)
			}
		}
	}
	return byHops, nil
}
