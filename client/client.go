// Package client is what an app uses of Settle: it sends invalidations, reads
// values and watches them change.
//
// Any number of readers that miss a key cause one rebuild. An invalidation never
// deletes a value: readers get the old one, marked stale, until the new one is
// stored. A reader that must see its own write passes the receipt to [After].
package client

import (
	"context"
	"sync"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/flight"
	"github.com/settle/settle/internal/base/keyspace"
	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/proof"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/values"
)

// A Client is safe for concurrent use; share one in a process. It needs no
// closing: it has goroutines, and one Pub/Sub connection, only while calls wait.
type Client struct {
	store    *store.Store
	replicas int
	hub      *wake.Hub
	fetching flight.Group[fetchKey, *values.Value]
	asked    askedLately // for a new life or a new proof
	noted    askedLately // that a key is read
	sending  flight.Gatherer[event.Invalidation, event.Receipt]
	barrier  *proof.Barrier
	shared   *sharedReads // nil without ShareReads

	mu    sync.Mutex
	waits map[string]*waits // by aggregate, while they have work
	tails map[string]*tail
}

// An Option configures a [Client].
type Option func(*options)

type options struct {
	namespace string
	replicas  int
	keeper    Keeper
}

// Namespace sets the prefix of every Redis key. The default is "settle".
func Namespace(namespace string) Option { return func(o *options) { o.namespace = namespace } }

// WaitReplicas makes an invalidation count as accepted only once n replicas hold
// it, so that a failover does not lose it.
func WaitReplicas(n int) Option { return func(o *options) { o.replicas = max(n, 0) } }

// ShareReads is for a process that serves many reads. Concurrent ones share round trips, and
// the keeper holds large values, so that Redis is asked only for the version and the stale
// mark. Results are as exact as without it, but callers share a Value's Data and must not change it.
func ShareReads(keeper Keeper) Option { return func(o *options) { o.keeper = keeper } }

// New returns a Client. It never closes rdb.
func New(rdb redis.UniversalClient, opts ...Option) *Client {
	var o options
	for _, apply := range opts {
		apply(&o)
	}
	c := &Client{
		store: store.New(rdb, o.namespace), replicas: o.replicas, hub: wake.NewHub(rdb),
		waits: map[string]*waits{}, tails: map[string]*tail{},
	}
	c.sending.Most, c.sending.Send = store.MaxBatch, c.sendTogether
	c.barrier = proof.New(c.store, c.hub)
	if o.keeper != nil {
		c.shared = newSharedReads(c.store, o.keeper)
	}
	return c
}

// Redis returns the client that c was made with.
func (c *Client) Redis() redis.UniversalClient { return c.store.Redis() }

// Namespace returns the prefix of c's Redis keys.
func (c *Client) Namespace() string { return c.store.Namespace() }

// A Ref names one key of an aggregate.
type Ref struct{ Aggregate, Key string }

// check comes before any read of ref.
func (c *Client) check(ctx context.Context, ref Ref) error {
	if err := keyspace.CheckNamespace(c.Namespace()); err != nil {
		return err
	}
	if err := (event.Invalidation{Aggregate: ref.Aggregate, Key: ref.Key}).Validate(); err != nil {
		return err
	}
	return c.store.CheckFormat(ctx)
}
