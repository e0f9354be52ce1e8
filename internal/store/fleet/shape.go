package fleet

import (
	"context"

	"github.com/settle/settle/internal/store"
)

// A shape is a fingerprint of the tables behind an aggregate. It changes with what
// no trigger sees, such as a dropped partition, and an outbox's relay then invalidates all.

// Shapes returns the shapes that were last recorded for an outbox, by aggregate.
func Shapes(ctx context.Context, s *store.Store, outbox string) (map[string]string, error) {
	return s.Redis().HGetAll(ctx, s.Fleet().Named("shapes:"+outbox)).Result()
}

// NoteShape records one.
func NoteShape(ctx context.Context, s *store.Store, outbox, id, shape string) error {
	return s.Redis().HSet(ctx, s.Fleet().Named("shapes:"+outbox), id, shape).Err()
}
