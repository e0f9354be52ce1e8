package worker

import (
	"context"
	"fmt"
)

// fitsAnyReplica returns why the key fits neither this worker's pattern nor another's.
func (a *aggregate) fitsAnyReplica(ctx context.Context, key string) error {
	misfit := a.pattern.Check(key)
	if misfit == nil {
		return nil
	}
	// In doubt it fits: its rebuild asks again.
	if accepted, err := a.patterns.Accept(ctx, key); accepted || err != nil {
		return nil //nolint:nilerr // see above
	}
	return misfit
}

// whyNotOurs says how the rebuild of a key that does not fit this worker's pattern ends.
func (a *aggregate) whyNotOurs(ctx context.Context, key string, misfit error) error {
	switch accepted, err := a.patterns.Accept(ctx, key); {
	case err != nil:
		return fmt.Errorf("looking for a replica whose key_pattern the key fits: %w", err)
	case accepted:
		return errForAnother
	}
	return fmt.Errorf("%w: %w", errMisfit, misfit)
}
