package client

import (
	"context"

	"github.com/settle/settle/internal/base/flight"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/values"
)

// leastKept is the size from which to keep a value costs less than to fetch it again.
const leastKept = 1 << 10

// A Keeper is the bounded cache of [ShareReads]. Package keep has one, so that only those
// who use it link its library. It must be safe for concurrent use, and serve one Client.
type Keeper interface {
	// Get returns the zero Kept if it has none.
	Get(ref Ref) Kept
	Set(ref Ref, value Kept)
	Delete(ref Ref)
}

// Kept is one version of a value, in a [Keeper].
type Kept struct{ value *values.Value }

// Size is about how many bytes it holds.
func (k Kept) Size() int {
	if k.value == nil {
		return 0
	}
	return len(k.value.Data) + leastKept/2
}

// sharedReads serves a process's reads with few round trips, and keeps large values. A
// version's bytes never change, so only its header and the stale mark must be asked for.
type sharedReads struct {
	store    *store.Store
	kept     Keeper
	reading  flight.Gatherer[values.Read, *values.Value]
	fetching flight.Group[fetchKey, *values.Value]
}

func newSharedReads(s *store.Store, keeper Keeper) *sharedReads {
	r := &sharedReads{store: s, kept: keeper}
	r.reading.Most, r.reading.Send = store.MaxBatch/4, r.readTogether
	return r
}

// recall returns the version that is kept of a key, if any.
func (r *sharedReads) recall(ref Ref) *values.Value {
	if r == nil {
		return nil
	}
	return r.kept.Get(ref).value
}

// keep returns v, with the bytes that are kept already if they are the same.
func (r *sharedReads) keep(ref Ref, v *values.Value) *values.Value {
	if r == nil || v == nil || len(v.Data) < leastKept {
		return v
	}
	if kept := r.recall(ref); kept != nil && kept.HasBytesOf(v) {
		v = withData(v, kept)
	}
	r.kept.Set(ref, Kept{v})
	return v
}

func withData(header, whole *values.Value) *values.Value {
	v := *header
	v.Data = whole.Data
	return &v
}

// read returns a key's value, or nil if it has none. It has no data unless needsData says so, or they are kept.
func (r *sharedReads) read(ctx context.Context, ref Ref, needsData func(version int64) bool) (*values.Value, error) {
	kept := r.recall(ref)
	read := values.Read{Key: ref.Key, NoData: kept != nil || needsData != nil}
	v, err := r.reading.Do(ctx, ref.Aggregate, read)
	if v == nil || !read.NoData {
		return v, err
	}
	return r.complete(ctx, ref, v, kept, needsData)
}

// complete adds the data to a header.
func (r *sharedReads) complete(ctx context.Context, ref Ref, header, kept *values.Value, needsData func(version int64) bool) (*values.Value, error) {
	switch {
	case kept != nil && kept.HasBytesOf(header):
		return withData(header, kept), nil
	case header.Absent || needsData != nil && !needsData(header.Version):
		return header, nil
	}
	whole, err := r.fetching.Do(ctx, fetchKey{ref, header.Version}, func(ctx context.Context) (*values.Value, error) {
		whole, err := values.Get(ctx, r.store, ref.Aggregate, ref.Key)
		if whole == nil || len(whole.Data) < leastKept {
			r.kept.Delete(ref)
		}
		return r.keep(ref, whole), err
	})
	switch {
	case err != nil:
		return nil, err
	case whole != nil && whole.HasBytesOf(header):
		return withData(header, whole), nil
	}
	// The key has changed again. The fetch may have been sent before this read began, so it will not do.
	return r.reading.Do(ctx, ref.Aggregate, values.Read{Key: ref.Key})
}

// readTogether asks once for a key that many want.
func (r *sharedReads) readTogether(ctx context.Context, aggregate string, calls []*flight.Call[values.Read, *values.Value]) {
	var reads []values.Read
	places := make(map[values.Read]int, len(calls))
	for _, call := range calls {
		if _, isAsked := places[call.In]; !isAsked {
			places[call.In], reads = len(reads), append(reads, call.In)
		}
	}
	found, err := values.ReadMany(ctx, r.store, aggregate, reads)
	for i, read := range reads {
		found[i] = r.keep(Ref{aggregate, read.Key}, found[i])
	}
	for _, call := range calls {
		call.Out = found[places[call.In]]
		// One damaged key must not fail the others. They find out alone whether they have a value.
		if isOwnFault := len(reads) == 1 || store.IsUnreachable(err); call.Out == nil && isOwnFault {
			call.Err = err
		}
	}
}
