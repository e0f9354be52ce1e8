package client

import (
	"context"
	"encoding/json"
	"fmt"
	"hash/maphash"
	"sync/atomic"
	"time"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/store"
)

// A Value is a key's stored result.
type Value struct {
	Data        []byte // callers that waited together share it, so do not change it
	ContentType string
	Version     int64 // rises whenever the result changes
	BuiltAt     time.Time
	Stale       bool // an invalidation waits for its rebuild
}

// A GetOption makes a read wait for more than a value.
type GetOption func(*need)

type need struct {
	receipt event.Receipt
	fresh   bool
}

// After waits for a value whose rebuild started after the receipt's invalidation.
// The debounce still applies. The empty receipt asks for nothing.
//
// A receipt does not follow worker.OnChange. To see a write in a dependent, read
// its source with After, and then the dependent with the same receipt.
func After(receipt event.Receipt) GetOption { return func(n *need) { n.receipt = receipt } }

// Fresh waits until the value reflects every invalidation that Redis has accepted
// for its aggregate so far. A row that is still in an outbox is not yet one.
func Fresh() GetOption { return func(n *need) { n.fresh = true } }

// Get returns a key's value, in one round trip if it has one. Otherwise Get asks
// for a rebuild and waits for it, until ctx ends. With [ErrAbsent], the Value
// still has its version.
func (c *Client) Get(ctx context.Context, aggregate, key string, opts ...GetOption) (Value, error) {
	ref := Ref{aggregate, key}
	if err := c.check(ref); err != nil {
		return Value{}, err
	}
	var n need
	for _, apply := range opts {
		apply(&n)
	}

	var (
		stored *store.Value
		err    error
	)
	if n == (need{}) {
		stored, err = c.store.Read(ctx, aggregate, key)
	}
	if stored == nil && err == nil {
		stored, err = c.await(ctx, ref, n)
	}
	if err != nil {
		return Value{}, fmt.Errorf("%s/%s: %w", aggregate, key, err)
	}
	if stored.Life.Ending() && c.asked.first(ref) {
		_ = c.store.Prolong(ctx, aggregate, key, stored) // the value is good either way
	}

	value := Value{Data: stored.Data, ContentType: stored.ContentType, Version: stored.Version, BuiltAt: stored.BuiltAt, Stale: stored.Stale}
	if stored.Absent {
		return value, fmt.Errorf("%s/%s: %w", aggregate, key, ErrAbsent)
	}
	return value, nil
}

// GetJSON is [Client.Get] for a value that is JSON.
func GetJSON[T any](ctx context.Context, c *Client, aggregate, key string, opts ...GetOption) (T, error) {
	var decoded T
	value, err := c.Get(ctx, aggregate, key, opts...)
	if err != nil {
		return decoded, err
	}
	if err := json.Unmarshal(value.Data, &decoded); err != nil {
		return decoded, fmt.Errorf("%s/%s: %w", aggregate, key, err)
	}
	return decoded, nil
}

// askedLately keeps a hot key's readers from all asking for its new life. It is a
// fixed table: a collision costs one more request.
type askedLately [256]atomic.Uint64

var askedSeed = maphash.MakeSeed()

// first reports whether this is the first call for ref in this slice of time.
func (a *askedLately) first(ref Ref) bool {
	const slice = 100 * time.Millisecond
	hash := maphash.Comparable(askedSeed, ref)
	mark := hash + uint64(time.Now().UnixNano()/int64(slice))
	return a[hash%uint64(len(a))].Swap(mark) != mark
}
