package fleet

import (
	"context"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/store"
)

// Identity returns what tells this fleet from others on the same database. If Redis has none, it takes the one that is offered.
func Identity(ctx context.Context, s *store.Store, offered string) (string, error) {
	key := s.Fleet().Named("identity")
	identity, err := s.Redis().Get(ctx, key).Result()
	if identity != "" || store.UnlessNil(err) != nil {
		return identity, err
	}
	if err := store.UnlessNil(s.Redis().SetArgs(ctx, key, offered, redis.SetArgs{Mode: "nx"}).Err()); err != nil {
		return "", err
	}
	return s.Redis().Get(ctx, key).Result()
}
