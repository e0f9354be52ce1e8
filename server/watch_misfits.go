package server

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/store/values"
)

// verdictTime is how long a watch waits for a worker to refuse a key that has no value. If the
// verdict comes later, it ends the watch, and the next one is refused.
const verdictTime = 250 * time.Millisecond

// refuseMisfits finds the keys that only a worker can refuse, such as 042 for a column of
// integers. One fails a GET. A POST goes on without them.
func (s *Server) refuseMisfits(ctx context.Context, sub *subscription) error {
	ctx, cancel := context.WithTimeout(ctx, verdictTime)
	defer cancel()
	isMisfit := map[client.Ref]bool{}
	for missing := range slices.Chunk(s.missingAmong(ctx, sub.parts), client.MaxGetMany) {
		results, _ := s.client.GetMany(ctx, missing) // the watch meets any other fault again
		for _, result := range results {
			if !errors.Is(result.Err, event.ErrInvalid) {
				continue
			}
			if !sub.listed {
				return result.Err
			}
			isMisfit[result.Ref] = true
			sub.refusals = append(sub.refusals, refusal{Key: new(result.Aggregate + "/" + result.Key), Error: problemOf(result.Err)})
		}
	}
	for i, p := range sub.parts {
		sub.parts[i].refs = slices.DeleteFunc(p.refs, func(ref client.Ref) bool { return isMisfit[ref] })
	}
	sub.parts = slices.DeleteFunc(sub.parts, func(p part) bool { return p.isNamed() && len(p.refs) == 0 })
	return nil
}

// missingAmong returns the named keys that are known to have no value. It fetches no value's bytes.
func (s *Server) missingAmong(ctx context.Context, parts []part) (missing []client.Ref) {
	for _, p := range parts {
		keysOf := map[string][]string{}
		for _, ref := range p.refs {
			keysOf[ref.Aggregate] = append(keysOf[ref.Aggregate], ref.Key)
		}
		for aggregate, keys := range keysOf {
			stored, err := values.Peek(ctx, s.store, aggregate, keys)
			if err != nil {
				return missing
			}
			for i, key := range keys {
				if stored[i] == nil {
					missing = append(missing, client.Ref{Aggregate: aggregate, Key: key})
				}
			}
		}
	}
	return missing
}
