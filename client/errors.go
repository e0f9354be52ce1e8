package client

import (
	"errors"

	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/wire"
)

// Errors to tell apart with [errors.Is]. Bad input matches event.ErrInvalid.
var (
	// ErrAbsent means that the handler found no value for the key. It is handlers.ErrAbsent.
	ErrAbsent = wire.ErrAbsent
	// ErrNoWorker means that a read needs a rebuild, and no live worker handles the aggregate.
	ErrNoWorker = errors.New("no worker handles the aggregate")
	// ErrRebuildFailed means that the rebuild that a read needs has failed.
	ErrRebuildFailed = errors.New("the rebuild failed")
	// ErrTooManyRequested means that readers wait for as many keys as the aggregate's max_requested allows.
	ErrTooManyRequested = errors.New("readers wait for too many keys (max_requested)")
	// ErrNotReplicated means that too few replicas took an invalidation in time. Send it again.
	ErrNotReplicated = store.ErrNotReplicated
)
