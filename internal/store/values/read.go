package values

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"strings"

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
	fields := append(make([]string, 0, 3+len(reads)), store.FormatField, store.VoidField, store.CursorField)
	for _, read := range reads {
		fields = append(fields, read.Key)
	}
	// The proof comes first, then the records, then the values. So neither a mark nor a commit in between can make an old value pass as fresh.
	proved := s.QueueProof(ctx, pipe, aggregate, false)
	records, stored := pipe.HMGet(ctx, k.State(), fields...), make([]*redis.StringCmd, len(reads))
	for i, read := range reads {
		stored[i] = read.Queue(ctx, pipe, k)
	}
	_, _ = pipe.Exec(ctx)
	proof, proofErr := proved()

	values, reply := make([]*Value, len(reads)), script.Reply(records.Val())
	format, void := reply.Text(), state.ParsePosition(reply.Text())
	cursor, _ := state.ParseID(reply.Text())
	fault := records.Err()
	if fault == nil && format != store.Migrating {
		fault = s.JudgeFormat(format)
	}
	fault = cmp.Or(fault, proofErr)
	switch {
	case errors.Is(fault, script.ErrOutOfOrder), fault == nil && !proof.Survives(cursor):
		s.ForgetProof(aggregate)
		return readMany(ctx, s, aggregate, reads, mayRepeat)
	case fault != nil:
		return values, fault
	}

	tags, err := tagsInDoubt(ctx, s, k, proof, reads)
	if err != nil {
		return values, err
	}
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
		value.IsOwed = isVoid || record.OwedSince() != 0 || format != store.Format
		value.Judge(proof, read.Key, tags[read.Key], &record)
		if isWalkLate := isVoid && void.ID.Time(proof.Now()) < proof.Limit(); isWalkLate {
			value.IsDueAgain = record.IsDueAgain(proof.Now(), proof.MaxLag)
		}
		if read.NoData {
			value.Data = nil
		}
		values[i] = value
	}
	return values, fault
}

// tagsInDoubt returns the keys' tags, in the rare case that they bear on the proof.
func tagsInDoubt(ctx context.Context, s *store.Store, k store.Keys, proof *store.Proof, reads []Read) (map[string][]string, error) {
	if !proof.HasTags() || len(reads) == 0 {
		return nil, nil
	}
	fields, tags := make([]string, len(reads)), map[string][]string{}
	for i, read := range reads {
		fields[i] = store.TagsField(read.Key)
	}
	found, err := s.Redis().HMGet(ctx, k.State(), fields...).Result()
	for i, joined := range found {
		if joined, hasTags := joined.(string); hasTags {
			tags[reads[i].Key] = strings.Split(joined, store.Separator)
		}
	}
	return tags, err
}

// Queue adds the read to a pipeline. [Decode] its answer.
func (r Read) Queue(ctx context.Context, pipe redis.Pipeliner, k store.Keys) *redis.StringCmd {
	if r.NoData {
		return pipe.GetRange(ctx, k.Value(r.Key), 0, MaxHeaderLen)
	}
	return pipe.Get(ctx, k.Value(r.Key))
}
