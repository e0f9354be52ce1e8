package migrate

import (
	"cmp"
	"context"
	"encoding/json"
	"maps"
	"math"
	"slices"
	"strconv"

	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/queue"
)

// readHead takes what the hash meta held, and the aggregate's entry in the catalogue.
func (a *aggregate) readHead(ctx context.Context, meta map[string]string, def store.Definition) (head queue.Head, err error) {
	number := func(field string) int64 {
		n, _ := strconv.ParseInt(meta[field], 10, 64)
		return n
	}
	head = queue.Head{
		Highest: state.ParsePosition(meta["epoch"] + meta["highest"]), Fence: state.Fence(number("fence")), Events: number("events"), Rebuilds: number("rebuilds"),
		Paused: meta["paused"] != "", Unvetted: meta["unvetted"] != "", Spellings: map[string]state.Time{},
	}
	head.Highest.Epoch = cmp.Or(state.Time(number("epoch")), a.now)

	pipe := a.Store.Redis().Pipeline()
	wirings, spellings := pipe.HGetAll(ctx, a.keys.Named("wirings")), pipe.ZRangeWithScores(ctx, a.keys.Named("spellings"), 0, -1)
	if _, err := pipe.Exec(ctx); err != nil {
		return head, err
	}
	for _, shared := range spellings.Val() {
		text, _ := shared.Member.(string)
		head.Spellings[text] = state.Time(shared.Score)
	}

	// The revision is that of the stored values, or "mixed". The first release had no wiring, which differs from any.
	def.Wiring = store.Wiring{}
	_ = json.Unmarshal([]byte(meta["policy"]), &def)
	def.Revision = cmp.Or(meta["revision"], def.Revision)
	for _, id := range slices.Sorted(maps.Keys(wirings.Val())) {
		other := def
		other.Wiring = store.Wiring{}
		if id != def.Wiring.ID && json.Unmarshal([]byte(wirings.Val()[id]), &other.Wiring) == nil {
			other.KeyPattern = cmp.Or(other.Wiring.KeyPattern, def.KeyPattern)
			head.Definitions = append(head.Definitions, other)
		}
	}
	head.Definitions = append(head.Definitions, def)
	if head.Cursor, err = a.readCursor(ctx); err != nil {
		return head, err
	}
	head.Passed, err = a.readPassed(ctx, head.Cursor)
	return head, err
}

// readPassed goes by the group's own count, but only if that is needed to tell whether unread events were trimmed.
func (a *aggregate) readPassed(ctx context.Context, cursor state.ID) (passed int64, err error) {
	pipe := a.Store.Redis().Pipeline()
	marked, groups := pipe.XRangeN(ctx, a.keys.Events(), "-", cursor.String(), 1), pipe.XInfoGroups(ctx, a.keys.Events())
	if _, err := pipe.Exec(ctx); store.IsOutage(err) {
		return 0, err
	}
	for _, group := range groups.Val() {
		if group.Name == store.Group && group.Pending == 0 && len(marked.Val()) == 0 {
			passed = group.EntriesRead
		}
	}
	return passed, nil
}

// readCursor returns the ID before the oldest event that is not acknowledged.
func (a *aggregate) readCursor(ctx context.Context) (cursor state.ID, err error) {
	pipe := a.Store.Redis().Pipeline()
	groups, pending := pipe.XInfoGroups(ctx, a.keys.Events()), pipe.XPending(ctx, a.keys.Events(), store.Group)
	if _, err := pipe.Exec(ctx); store.IsStreamGone(err) {
		return cursor, nil
	} else if err != nil {
		return cursor, err
	}
	cursor = queue.LastDelivered(groups.Val())
	switch oldest, isPending := state.ParseID(pending.Val().Lower); {
	case !isPending || cursor.Before(oldest):
		return cursor, nil
	case oldest.Seq > 0:
		return state.ID{Ms: oldest.Ms, Seq: oldest.Seq - 1}, nil
	default:
		return state.ID{Ms: oldest.Ms - 1, Seq: math.MaxUint64}, nil
	}
}
