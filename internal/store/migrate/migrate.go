// Package migrate converts what storage format 1 holds. No other code knows that format.
//
// Every step can be repeated, so any worker can go on from where another was killed, and one that wakes
// late can write nothing. Values keep their keys and their bytes, and producers go on throughout.
package migrate

import (
	"context"
	"embed"
	"errors"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/store/script"
)

//go:embed *.lua
var sources embed.FS

var (
	gateScript = script.New(script.Files{sources}, "gate")
	sealScript = script.New(script.Files{sources}, "seal")
	openScript = script.New(script.Files{sources}, "open")
)

// ErrWaiting means that a migration cannot go on yet. Its text says why.
var ErrWaiting = errors.New("waiting to convert Redis's data to storage format 2")

const (
	// oldPatience is how long workers of format 1 may be silent and alive.
	oldPatience = 5 * time.Second
	// turnTerm is how long a dead worker keeps others from going on.
	turnTerm = 3 * time.Second
)

// A Migration is one worker's part in converting a namespace.
type Migration struct {
	Store  *store.Store
	Worker string
	// Progress is told how many keys of an aggregate this worker has converted so far.
	Progress func(aggregate string, keys int)
}

// Run converts the fleet and all its aggregates, or returns ErrWaiting.
func (m Migration) Run(ctx context.Context) error {
	format, err := m.passGate(ctx, store.EarlierFormat, store.Migrating)
	if err != nil || format != store.Migrating {
		return err
	}
	catalog, err := fleet.Catalog(ctx, m.Store)
	if err != nil {
		return err
	}
	for _, name := range slices.Sorted(maps.Keys(catalog)) {
		if err := m.Open(ctx, name, catalog[name]); err != nil {
			return fmt.Errorf("%s: %w", name, err)
		}
	}
	var registries []string
	for _, name := range []string{"workers", "lost", "feeds", "faults"} {
		registries = append(registries, m.Store.Fleet().Named(name), m.Store.Fleet().Named(name+":heard"))
	}
	if err := m.Store.Redis().Unlink(ctx, registries...).Err(); err != nil {
		return err
	}
	_, err = m.passGate(ctx, store.Migrating, store.Format)
	return err
}

func (m Migration) passGate(ctx context.Context, from, to string) (format string, err error) {
	k := m.Store.Fleet()
	reply, err := gateScript.Run(ctx, m.Store.Redis(), []string{k.Format(), k.Named("workers:heard"), k.Absent()}, from, to, oldPatience.Milliseconds())
	format, alive := reply.Text(), reply.List()
	if len(alive) > 0 && format == store.EarlierFormat {
		return format, fmt.Errorf("%w: %d of an earlier release's workers are alive, such as %s; stop them", ErrWaiting, len(alive), alive.Text())
	}
	return format, err
}

// Open makes an aggregate ready for this release's workers: it converts what format 1 holds of it, or
// begins it anew. def is its definition as far as anyone knows. Open may return ErrWaiting.
func (m Migration) Open(ctx context.Context, name string, def store.Definition) error {
	a := &aggregate{Migration: m, queue: queue.Of(m.Store, name), keys: m.Store.Keys(name)}
	k := a.keys
	reply, err := sealScript.Run(ctx, m.Store.Redis(), append([]string{k.State(), k.Absent()}, a.named("meta", "owed", "failing", "meta:copy")...))
	if err != nil {
		return err
	}
	a.now = state.Time(reply.Int())
	format, meta := reply.Text(), map[string]string{}
	for pairs := reply.List(); len(pairs) > 0; {
		name := pairs.Text()
		meta[name] = pairs.Text()
	}

	switch {
	case format == "" && len(meta) == 0:
		// Redis may still have values whose records it has lost.
		begins := state.Position{Epoch: a.now}
		return a.open(ctx, queue.Head{Highest: begins}, store.FormatField, store.Format, store.VoidField, begins.String())
	case format == "":
		head, err := a.readHead(ctx, meta, def)
		if err != nil {
			return err
		}
		if err := a.open(ctx, head, store.FormatField, store.Migrating); err != nil {
			return err
		}
	case format != store.Migrating:
		return m.Store.JudgeFormat(format)
	}
	if err := a.convert(ctx); !errors.Is(err, queue.ErrUnprepared) { // or else another worker has finished
		return err
	}
	return nil
}

// Tombstones returns the keys that keep earlier code out of an aggregate.
func Tombstones(s *store.Store, aggregate string) []string {
	return []string{s.Keys(aggregate).Named("meta"), s.Keys(aggregate).Named("owed")}
}
