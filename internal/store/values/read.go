package values

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/script"
)

// A Read asks for one key's value.
type Read struct {
	Key    string
	NoData bool // so that Redis sends only its header
}

// WholeReads asks for the keys' values with their data.
func WholeReads(keys []string) []Read {
	reads := make([]Read, len(keys))
	for i, key := range keys {
		reads[i].Key = key
	}
	return reads
}

// Get returns a key's value in one round trip, or nil if it has none.
func Get(ctx context.Context, s *store.Store, aggregate, key string) (*Value, error) {
	values, err := ReadMany(ctx, s, aggregate, []Read{{Key: key}})
	return values[0], err
}

// Peek returns keys' values without their data.
func Peek(ctx context.Context, s *store.Store, aggregate string, keys []string) ([]*Value, error) {
	reads := WholeReads(keys)
	for i := range reads {
		reads[i].NoData = true
	}
	return ReadMany(ctx, s, aggregate, reads)
}

// ReadMany returns a value or nil for each read, in one round trip. If some fail, the others' values are good.
func ReadMany(ctx context.Context, s *store.Store, aggregate string, reads []Read) ([]*Value, error) {
	return readMany(ctx, s, aggregate, reads, true)
}

func readMany(ctx context.Context, s *store.Store, aggregate string, reads []Read, mayRepeat bool) ([]*Value, error) {
	k, pipe := s.Keys(aggregate), s.Redis().Pipeline()
	fields := append(make([]string, 0, 2+len(reads)), store.FormatField, store.VoidField)
	for _, read := range reads {
		fields = append(fields, read.Key)
	}
	// The records come first, so that a commit between the two cannot make an old value pass as fresh.
	records, stored := pipe.HMGet(ctx, k.State(), fields...), make([]*redis.StringCmd, len(reads))
	for i, read := range reads {
		stored[i] = read.Queue(ctx, pipe, k)
	}
	// One value's TTL tells Redis's time, and so all the others' TTLs.
	var left *redis.DurationCmd
	if len(reads) > 0 {
		left = pipe.PTTL(ctx, k.Value(reads[0].Key))
	}
	_, _ = pipe.Exec(ctx)

	values, reply := make([]*Value, len(reads)), script.Reply(records.Val())
	format, void := reply.Text(), state.ParsePosition(reply.Text())
	fault := records.Err()
	if fault == nil && format != store.Migrating {
		fault = s.JudgeFormat(format)
	}
	if fault != nil {
		return values, fault
	}
	now := time.Now() // a value has no TTL while a rebuild is on the way; only then is our clock the guide
	for i, read := range reads {
		record, damage := state.Decode(reply.Text())
		if damage != nil {
			damage = fmt.Errorf("%w, %w", damage, store.ErrForeign)
		}
		value, err := Decode(stored[i])
		if err = cmp.Or(err, damage); err != nil || value == nil {
			fault = cmp.Or(fault, err)
			continue
		}
		// A commit has come between the two, and may have found the key owed again.
		if isOvertaken := record.Run.Fence == value.Header.Fence; isOvertaken && record.OwedSince() == 0 && mayRepeat {
			again, err := readMany(ctx, s, aggregate, reads[i:i+1], false)
			values[i], fault = again[0], cmp.Or(fault, err)
			continue
		}
		isVoid := value.Header.Covers.Before(void)
		if isOrphan := isVoid && !record.Value.Exists(); isOrphan { // no walk would find it
			continue
		}
		value.Stale = isVoid || record.OwedSince() != 0 || format != store.Format
		if expires := value.Header.Expires; expires != 0 {
			if i == 0 && left.Val() > 0 {
				now = expires.UTC().Add(-left.Val())
			}
			value.Life.Left = max(expires.UTC().Sub(now), 0)
		}
		if read.NoData {
			value.Data = nil
		}
		values[i] = value
	}
	return values, fault
}

// Queue adds the read to a pipeline. [Decode] its answer.
func (r Read) Queue(ctx context.Context, pipe redis.Pipeliner, k store.Keys) *redis.StringCmd {
	if r.NoData {
		return pipe.GetRange(ctx, k.Value(r.Key), 0, MaxHeaderLen)
	}
	return pipe.Get(ctx, k.Value(r.Key))
}
