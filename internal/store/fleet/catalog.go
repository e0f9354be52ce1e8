package fleet

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"

	"github.com/settle/settle/internal/store"
)

func catalogKey(s *store.Store) string { return s.Fleet().Named("catalog") }
func taggedKey(s *store.Store) string  { return s.Fleet().Named("tagged") }

// Catalog returns the definition of every aggregate that a worker has announced.
func Catalog(ctx context.Context, s *store.Store) (map[string]store.Definition, error) {
	stored, err := s.Redis().HGetAll(ctx, catalogKey(s)).Result()
	if err != nil {
		return nil, err
	}
	catalog := make(map[string]store.Definition, len(stored))
	for name, text := range stored {
		var def store.Definition
		if err := json.Unmarshal([]byte(text), &def); err != nil {
			return nil, fmt.Errorf("the catalogue's entry for %q: %w", name, err)
		}
		catalog[name] = def
	}
	return catalog, nil
}

// Tagged lists the aggregates that have tags. A worker adds its own before it builds
// anything, so a list that is read after a change has all that may hold the old data.
func Tagged(ctx context.Context, s *store.Store) ([]string, error) {
	tagged, err := s.Redis().HGetAll(ctx, taggedKey(s)).Result()
	return slices.Sorted(maps.Keys(tagged)), err
}

// Untag takes an aggregate off that list, once none of its workers has tags.
func Untag(ctx context.Context, s *store.Store, aggregate string) error {
	return s.Redis().HDel(ctx, taggedKey(s), aggregate).Err()
}

// Forget deletes what the fleet knows of an aggregate that no worker handles any more.
func Forget(ctx context.Context, s *store.Store, aggregate string) error {
	_, err := DropDependencies(ctx, s, func(dependency Dependency) bool {
		return dependency.Kind == SourceDependency && dependency.Name == aggregate
	})
	return errors.Join(err, Untag(ctx, s, aggregate), s.Redis().HDel(ctx, catalogKey(s), aggregate).Err())
}
