package migrate

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/delivery"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/store/values"
)

// An aggregate is one that has been sealed, so that only time and migrations change what format 1 holds of it.
type aggregate struct {
	Migration
	queue     *queue.Queue
	keys      store.Keys
	now       state.Time
	converted int // keys
}

// page is as many keys as one command of a transaction can name.
const page = 500

// reachedField has the last key of the index that is converted.
const reachedField = store.Separator + "migrated"

func (a *aggregate) named(names ...string) []string {
	for i, name := range names {
		names[i] = a.keys.Named(name)
	}
	return names
}

func (a *aggregate) open(ctx context.Context, head queue.Head, more ...any) error {
	keys := append([]string{a.keys.State(), a.keys.Absent()}, a.queue.Derived()...)
	_, err := openScript.Run(ctx, a.Store.Redis(), keys, append(head.Fields(), more...)...)
	return err
}

// convert takes each kind of thing a page at a time, and deletes it from format 1 as it goes.
func (a *aggregate) convert(ctx context.Context) error {
	for _, convertPage := range []func(context.Context) (hasMore bool, err error){
		a.convertStored, a.convertUnbuilt, a.convertWalks, a.convertOutgoing, a.dropTenants, a.finish,
	} {
		for hasMore := true; hasMore; {
			isOurs, err := fleet.TakeTurn(ctx, a.Store, a.Store.Fleet(), "migrator", a.Worker, turnTerm)
			if err == nil && !isOurs {
				return fmt.Errorf("%w: another worker is at it", ErrWaiting)
			}
			if err == nil {
				hasMore, err = convertPage(ctx)
			}
			if err != nil {
				return err
			}
		}
	}
	return nil
}

// convertStored takes the keys that have a value, or have ever been claimed.
func (a *aggregate) convertStored(ctx context.Context) (hasMore bool, err error) {
	var after *string
	if reached, err := a.Store.Redis().HGet(ctx, a.keys.State(), reachedField).Result(); err == nil {
		after = &reached
	} else if store.UnlessNil(err) != nil {
		return false, err
	}
	keys, err := a.queue.Keys(ctx, "", after, page)
	if err != nil || len(keys) == 0 {
		return false, err
	}
	return true, a.convertKeys(ctx, keys, []any{"hset", a.keys.State(), reachedField, keys[len(keys)-1]})
}

// convertUnbuilt takes those that wait for their first rebuild, and then any record that no set names.
func (a *aggregate) convertUnbuilt(ctx context.Context) (hasMore bool, err error) {
	keys, err := a.Store.Redis().ZRange(ctx, a.keys.Named("due"), 0, page-1).Result()
	if err == nil && len(keys) == 0 {
		var strays map[string]string
		strays, err = a.Store.Redis().HGetAll(ctx, a.keys.Named("work")).Result()
		keys = slices.Collect(maps.Keys(strays))
	}
	if err != nil || len(keys) == 0 {
		return false, err
	}
	return true, a.convertKeys(ctx, keys[:min(len(keys), page)])
}

func (a *aggregate) convertKeys(ctx context.Context, keys []string, commands ...[]any) error {
	pipe, headers := a.Store.Redis().Pipeline(), make([]*redis.StringCmd, len(keys))
	records, tags := pipe.HMGet(ctx, a.keys.Named("work"), keys...), pipe.HMGet(ctx, a.keys.Named("tags"), keys...)
	for i, key := range keys {
		headers[i] = values.Read{Key: key, NoData: true}.Queue(ctx, pipe, a.keys)
	}
	_, _ = pipe.Exec(ctx)
	if err := cmp.Or(records.Err(), tags.Err()); err != nil {
		return err
	}

	imports, recorded, tagged, locks := make([]queue.Import, len(keys)), []any{}, []any{}, []any{}
	for i, key := range keys {
		value, err := values.Decode(headers[i])
		if isForeign := errors.Is(err, store.ErrForeign) || redis.HasErrorPrefix(err, "WRONGTYPE"); err != nil && !isForeign {
			return err
		}
		stored, _ := records.Val()[i].(string)
		imports[i] = queue.Import{Key: key, Record: convertRecord(stored, value, a.now)}
		if joined, hasTags := tags.Val()[i].(string); hasTags {
			imports[i].Tags, tagged = strings.Split(joined, store.Separator), append(tagged, key)
		}
		if stored != "" || value == nil {
			recorded = append(recorded, key)
		}
		if imports[i].Record.Run.Exists() { // so that its worker, if that is only frozen, cancels the handler
			locks = append(locks, a.keys.Named("lock:"+key))
		}
	}
	drop := func(command, name string, members []any) {
		if len(members) > 0 {
			commands = append(commands, append([]any{command, a.keys.Named(name)}, members...))
		}
	}
	drop("hdel", "work", recorded)
	drop("hdel", "tags", tagged)
	drop("del", "absent", locks)
	all := make([]any, len(keys))
	for i, key := range keys {
		all[i] = key
	}
	drop("zrem", "due", all)
	if err := a.queue.Import(ctx, imports, commands); err != nil {
		return err
	}
	a.converted += len(keys)
	a.Progress(a.queue.Aggregate, a.converted)
	return nil
}

// convertWalks makes events of the walks that were under way. The keys that those had reached are rebuilt once more.
func (a *aggregate) convertWalks(ctx context.Context) (hasMore bool, err error) {
	walks, err := a.Store.Redis().HGetAll(ctx, a.keys.Named("walks")).Result()
	if err != nil || len(walks) == 0 {
		return false, err
	}
	var commands [][]any
	for name, stored := range walks {
		walk := parseObject(stored)
		inv := event.Invalidation{Aggregate: a.queue.Aggregate, Prefix: name, All: name == "", Now: walk.has("now"), Reason: walk.text("reason")}
		if tag, isTag := strings.CutPrefix(name, "\xfe"); isTag {
			inv.Prefix, inv.Tag = "", tag
		}
		commands = append(commands, delivery.Command(a.Store, inv), []any{"hdel", a.keys.Named("walks"), name})
		if len(commands) >= page {
			break
		}
	}
	return true, a.queue.Import(ctx, nil, commands)
}

func (a *aggregate) convertOutgoing(ctx context.Context) (hasMore bool, err error) {
	entries, err := a.Store.Redis().XRangeN(ctx, a.keys.Named("outgoing"), "-", "+", page/5).Result()
	if err != nil || len(entries) == 0 {
		return false, err
	}
	var commands [][]any
	for _, entry := range entries {
		field, list := delivery.UnbuiltField, entry.Values["unbuilt"]
		if list == nil {
			field, list = delivery.BuiltField, entry.Values["invalidations"]
		}
		commands = append(commands, []any{"xadd", a.keys.Dependents(), "*", field, list}, []any{"xdel", a.keys.Named("outgoing"), entry.ID})
	}
	return true, a.queue.Import(ctx, nil, commands)
}

func (a *aggregate) dropTenants(ctx context.Context) (hasMore bool, err error) {
	lanes, err := a.Store.Redis().ZRange(ctx, a.keys.Named("tenants"), 0, page-1).Result()
	var commands [][]any
	for _, lane := range lanes {
		commands = append(commands, []any{"unlink", lane}, []any{"zrem", a.keys.Named("tenants"), lane})
	}
	return len(lanes) > 0, cmp.Or(err, a.queue.Import(ctx, nil, commands))
}

// finish deletes the rest of format 1, in the step that opens the aggregate to workers.
func (a *aggregate) finish(ctx context.Context) (hasMore bool, err error) {
	commands := [][]any{{"unlink"}}
	for _, key := range a.named("meta:copy", "work", "due", "running", "requested", "expiry", "walks", "walks:turn", "outgoing", "wirings",
		"tags", "tags:heard", "tags:heard:at", "lane:awaited", "lane:events", "lane:retries", "lane:bulk", "audited", "batches", "spellings", "unretried") {
		commands[0] = append(commands[0], key)
	}
	// The cursor is before all that these consumers hold.
	consumers, err := a.Store.Redis().XInfoConsumers(ctx, a.keys.Events(), store.Group).Result()
	if store.IsOutage(err) {
		return false, err
	}
	for _, consumer := range consumers {
		commands = append(commands, []any{"xgroup", "delconsumer", a.keys.Events(), store.Group, consumer.Name})
	}
	commands = append(commands, []any{"hdel", a.keys.State(), reachedField}, []any{"hset", a.keys.State(), store.FormatField, store.Format})
	return false, a.queue.Import(ctx, nil, commands)
}
