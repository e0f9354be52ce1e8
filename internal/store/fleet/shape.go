package fleet

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/store"
)

// A shape is a fingerprint of the tables behind an aggregate. It changes with what
// no trigger sees, such as a dropped partition, and an outbox's relay then invalidates all.

// Shapes returns the shapes that were last recorded for an outbox, by aggregate.
func Shapes(ctx context.Context, s *store.Store, outbox string) (map[string]string, error) {
	return s.Redis().HGetAll(ctx, s.Fleet().Named("shapes:"+outbox)).Result()
}

// DropShape forgets one.
func DropShape(ctx context.Context, s *store.Store, outbox, id string) error {
	return s.Redis().HDel(ctx, s.Fleet().Named("shapes:"+outbox), id).Err()
}

// NoteShape records one.
func NoteShape(ctx context.Context, s *store.Store, outbox, id, shape string) error {
	return s.Redis().HSet(ctx, s.Fleet().Named("shapes:"+outbox), id, shape).Err()
}

// AlsoFed lists the aggregates for which an outbox has had rows, though its settle.yaml does not say so.
func AlsoFed(ctx context.Context, s *store.Store, outbox string) ([]string, error) {
	return s.Redis().ZRange(ctx, s.Fleet().Named("fed:"+outbox), 0, -1).Result()
}

// NoteAlsoFed adds to those.
func NoteAlsoFed(ctx context.Context, s *store.Store, outbox, aggregate string) error {
	return s.Redis().ZAdd(ctx, s.Fleet().Named("fed:"+outbox), redis.Z{Member: aggregate}).Err()
}
