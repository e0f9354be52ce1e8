package delivery

import (
	"context"
	"embed"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/text"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/script"
)

//go:embed hold.lua
var sources embed.FS

var holdScript = script.New(script.Files{sources}, "hold")

// Hold keeps those of invs that Deliver refused among the keys of host, an aggregate
// that is well, until Release can send them. Past 100,000 for one aggregate, they become all.
func (c *Sender) Hold(ctx context.Context, host string, invs []event.Invalidation, refused map[string]error) error {
	for aggregate, cause := range refused {
		var held []any
		for _, inv := range invs {
			if inv.Aggregate == aggregate {
				inv.Reason, inv.TraceParent = "", "" // so that those of one key fold
				held = append(held, store.JSON(inv), "")
			}
		}
		for page := range slices.Chunk(held, 2*store.MaxBatch) {
			if err := c.updateHeld(ctx, host, aggregate, text.Cut(cause.Error(), store.MaxErrorLen), page); err != nil {
				return err
			}
		}
	}
	return nil
}

// Held returns the aggregates for which host holds invalidations, with the cause of each.
func Held(ctx context.Context, s *store.Store, host string) (map[string]string, error) {
	return s.Redis().HGetAll(ctx, s.Keys(host).Held()).Result()
}

// Release sends a page of what host holds for each aggregate that takes it again.
func (c *Sender) Release(ctx context.Context, host string, emit EmitFunc) (sentAny bool, err error) {
	rdb, k := c.store.Redis(), c.store.Keys(host)
	causes, err := Held(ctx, c.store, host)
	if err != nil {
		return false, err
	}
	for aggregate := range causes {
		if c.Barred()[aggregate] != nil {
			continue
		}
		page, err := rdb.ZRangeWithScores(ctx, k.HeldFor(aggregate), 0, store.MaxBatch-1).Result()
		if err != nil {
			return sentAny, err
		}
		invs, sent := make([]event.Invalidation, len(page)), []any(nil)
		for i, held := range page {
			member, _ := held.Member.(string)
			if err := json.Unmarshal([]byte(member), &invs[i]); err != nil {
				return sentAny, fmt.Errorf("an invalidation held for %s: %w", aggregate, err)
			}
			sent = append(sent, member, int64(held.Score))
		}
		refused, err := c.Deliver(ctx, invs, emit)
		if err == nil && refused[aggregate] == nil {
			sentAny, err = true, c.updateHeld(ctx, host, aggregate, "", sent)
		}
		if err != nil {
			return sentAny, err
		}
	}
	return sentAny, nil
}

func (c *Sender) updateHeld(ctx context.Context, host, dependent, cause string, pairs []any) error {
	k, all := c.store.Keys(host), store.JSON(event.Invalidation{Aggregate: dependent, All: true})
	_, err := holdScript.Run(ctx, c.store.Redis(), []string{k.Held(), k.HeldFor(dependent), k.Absent()}, append([]any{dependent, cause, all}, pairs...)...)
	return err
}
