package store

import (
	"context"
	"encoding/json"
	"fmt"
	"slices"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/text"
	"github.com/settle/settle/internal/store/script"
)

var holdScript = newScript[holdArgs, script.None]("hold")

type (
	holdArgs struct {
		Dependent string      `lua:"dependent"`
		Cause     string      `lua:"cause,optional"`
		Add       []string    `lua:"add"`
		All       string      `lua:"all"`
		Delivered []delivered `lua:"delivered"`
	}
	delivered struct {
		Invalidation string `lua:"invalidation"`
		Added        int64  `lua:"added"`
	}
)

// Hold keeps those of invs that Deliver refused among the keys of host, an aggregate
// that is well, until Release can send them. Past 100,000 for one aggregate, they become all.
func (c *Courier) Hold(ctx context.Context, host string, invs []event.Invalidation, refused map[string]error) error {
	for aggregate, cause := range refused {
		var held []string
		for _, inv := range invs {
			if inv.Aggregate == aggregate {
				inv.Reason, inv.TraceParent = "", "" // so that those of one key fold
				held = append(held, encode(inv))
			}
		}
		for page := range slices.Chunk(held, MaxBatch) {
			if err := c.updateHeld(ctx, host, holdArgs{Dependent: aggregate, Cause: text.Cut(cause.Error(), maxErrorLen), Add: page}); err != nil {
				return err
			}
		}
	}
	return nil
}

// Held returns the aggregates for which host holds invalidations, with the cause of each.
func (s *Store) Held(ctx context.Context, host string) (map[string]string, error) {
	return s.rdb.HGetAll(ctx, s.keys(host).held()).Result()
}

// Release sends a page of what host holds for each aggregate that takes it again.
func (c *Courier) Release(ctx context.Context, host string, emit EmitFunc) (sentAny bool, err error) {
	rdb, k := c.store.rdb, c.store.keys(host)
	causes, err := c.store.Held(ctx, host)
	if err != nil {
		return false, err
	}
	for aggregate := range causes {
		if c.Barred()[aggregate] != nil {
			continue
		}
		page, err := rdb.ZRangeWithScores(ctx, k.heldFor(aggregate), 0, MaxBatch-1).Result()
		if err != nil {
			return sentAny, err
		}
		invs, sent := make([]event.Invalidation, len(page)), make([]delivered, len(page))
		for i, held := range page {
			member, _ := held.Member.(string)
			if err := json.Unmarshal([]byte(member), &invs[i]); err != nil {
				return sentAny, fmt.Errorf("an invalidation held for %s: %w", aggregate, err)
			}
			sent[i] = delivered{Invalidation: member, Added: int64(held.Score)}
		}
		refused, err := c.Deliver(ctx, invs, emit)
		if err == nil && refused[aggregate] == nil {
			sentAny, err = true, c.updateHeld(ctx, host, holdArgs{Dependent: aggregate, Delivered: sent})
		}
		if err != nil {
			return sentAny, err
		}
	}
	return sentAny, nil
}

func (c *Courier) updateHeld(ctx context.Context, host string, args holdArgs) error {
	args.All = encode(event.Invalidation{Aggregate: args.Dependent, All: true})
	_, err := holdScript.With(c.store.keys(host).script(), args).Run(ctx, c.store.rdb)
	return err
}
