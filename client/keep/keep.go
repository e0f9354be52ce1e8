// Package keep has the bounded cache that [client.ShareReads] needs.
package keep

import (
	"github.com/maypok86/otter/v2"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/base/recent"
)

// UpTo returns a Keeper that holds about maxBytes of the values that are read most.
// As it takes new values, it drops those that nobody has read for a minute.
func UpTo(maxBytes int) client.Keeper {
	size := func(ref client.Ref, value client.Kept) int { return len(ref.Key) + value.Size() }
	return keeper{recent.NewCache(maxBytes, size)}
}

type keeper struct {
	cache *otter.Cache[client.Ref, client.Kept]
}

func (k keeper) Get(ref client.Ref) client.Kept {
	value, _ := k.cache.GetIfPresent(ref)
	return value
}

func (k keeper) Set(ref client.Ref, value client.Kept) { k.cache.Set(ref, value) }

func (k keeper) Delete(ref client.Ref) { k.cache.Invalidate(ref) }
