package fleet

import (
	"context"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/store"
)

// A schema hash is a fingerprint of the tables behind an aggregate. It changes with what
// no trigger sees, such as a dropped partition, and an outbox's relay then invalidates all.

// SchemaHashes returns the schema hashes that were last recorded for an outbox, by aggregate.
func SchemaHashes(ctx context.Context, s *store.Store, outbox string) (map[string]string, error) {
	return s.Redis().HGetAll(ctx, s.Fleet().Named("shapes:"+outbox)).Result()
}

// DropSchemaHash forgets one.
func DropSchemaHash(ctx context.Context, s *store.Store, outbox, id string) error {
	return s.Redis().HDel(ctx, s.Fleet().Named("shapes:"+outbox), id).Err()
}

// NoteSchemaHash records one.
func NoteSchemaHash(ctx context.Context, s *store.Store, outbox, id, schemaHash string) error {
	return s.Redis().HSet(ctx, s.Fleet().Named("shapes:"+outbox), id, schemaHash).Err()
}

// AlsoFed lists the aggregates for which an outbox has had rows, though its settle.yaml does not say so.
func AlsoFed(ctx context.Context, s *store.Store, outbox string) ([]string, error) {
	return s.Redis().ZRange(ctx, s.Fleet().Named("fed:"+outbox), 0, -1).Result()
}

// NoteAlsoFed adds to those.
func NoteAlsoFed(ctx context.Context, s *store.Store, outbox, aggregate string) error {
	return s.Redis().ZAdd(ctx, s.Fleet().Named("fed:"+outbox), redis.Z{Member: aggregate}).Err()
}

const mendedField = "mended "

// Skipped returns a token for each aggregate that has missed changes of an outbox, and has not been mended since.
// All outboxes share the list, since two files may have two names for one database.
func Skipped(ctx context.Context, s *store.Store) (map[string]string, error) {
	fields, err := s.Redis().HGetAll(ctx, s.Fleet().Named("skipped")).Result()
	skipped := map[string]string{}
	for aggregate, token := range fields {
		if !strings.HasPrefix(aggregate, mendedField) && fields[mendedField+aggregate] != token {
			skipped[aggregate] = token
		}
	}
	return skipped, err
}

// NoteSkipped takes a token that is new each time.
func NoteSkipped(ctx context.Context, s *store.Store, aggregate, token string) error {
	return s.Redis().HSet(ctx, s.Fleet().Named("skipped"), aggregate, token).Err()
}

// NoteMended leaves the aggregate skipped if that has happened again meanwhile.
func NoteMended(ctx context.Context, s *store.Store, aggregate, token string) error {
	return NoteSkipped(ctx, s, mendedField+aggregate, token)
}
