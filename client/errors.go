package client

import (
	"errors"

	"github.com/settle/settle/internal/base/wire"
	"github.com/settle/settle/internal/proof"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/delivery"
)

// Errors to tell apart with [errors.Is]. Bad input matches event.ErrInvalid.
var (
	// ErrAbsent means that the handler found no value for the key. It is handlers.ErrAbsent.
	ErrAbsent = wire.ErrAbsent
	// ErrNoWorker means that a read needs a rebuild, and no live worker handles the aggregate.
	ErrNoWorker = errors.New("no worker handles the aggregate")
	// ErrRebuildFailed means that the rebuild that a read needs has failed, or that
	// so many of the aggregate's fail that it is not tried for now.
	ErrRebuildFailed = errors.New("the rebuild failed")
	// ErrTooManyRequested means that readers wait for as many keys as the aggregate's max_requested allows.
	ErrTooManyRequested = errors.New("readers wait for too many keys (max_requested)")
	// ErrFull means that the key has no value, and that Redis is too near its maxmemory to take one.
	ErrFull = errors.New("no room in Redis for a new key (maxmemory)")
	// ErrUnsettled means that a settled read could not get past a feed or a source, which it names.
	ErrUnsettled = proof.ErrUnsettled
	// ErrNotStored means that a read with [NoWait] found no value.
	ErrNotStored = errors.New("no value is stored")
	// ErrFormat means that Redis holds the data of a later release of Settle.
	ErrFormat = store.ErrFormat
	// ErrNotReplicated means that too few replicas took an invalidation in time. Send it again.
	ErrNotReplicated = delivery.ErrNotReplicated
)
