package client

import (
	"context"
	"encoding/json"
	"fmt"
	"time"
)

// A Typed is a value that was JSON, with what [Value] says of it.
type Typed[T any] struct {
	Value    T
	Version  int64
	BuiltAt  time.Time
	Stale    bool
	AsOf     time.Time
	Unproved *Doubt
}

// GetJSON is [Client.Get] for a value that is JSON.
func GetJSON[T any](ctx context.Context, c *Client, aggregate, key string, opts ...GetOption) (T, error) {
	typed, err := GetTyped[T](ctx, c, aggregate, key, opts...)
	return typed.Value, err
}

// GetTyped is [GetJSON], and also returns the version and the stale mark.
func GetTyped[T any](ctx context.Context, c *Client, aggregate, key string, opts ...GetOption) (Typed[T], error) {
	value, err := c.Get(ctx, aggregate, key, opts...)
	typed := Typed[T]{Version: value.Version, BuiltAt: value.BuiltAt, Stale: value.Stale, AsOf: value.AsOf, Unproved: value.Unproved}
	if err != nil {
		return typed, err
	}
	if err := json.Unmarshal(value.Data, &typed.Value); err != nil {
		return typed, fmt.Errorf("%s/%s: %w", aggregate, key, err)
	}
	return typed, nil
}
