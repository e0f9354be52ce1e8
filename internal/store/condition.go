package store

import (
	"context"

	"github.com/settle/settle/internal/store/script"
)

var conditionScript = newScript[script.None, Condition]("condition")

// A Condition says whether a Redis that answers reads would take writes too.
type Condition struct {
	Refusal    string `lua:"refusal"`     // Redis's answer to a write, if that is an error
	NearlyFull bool   `lua:"nearly_full"` // so that misses are refused
}

// FleetCondition returns that of the server which holds the fleet's own keys.
func (s *Store) FleetCondition(ctx context.Context) (Condition, error) {
	return conditionScript.With(s.fleet().script(), script.None{}).Run(ctx, s.rdb)
}

// Condition returns that of the server which holds an aggregate.
func (s *Store) Condition(ctx context.Context, aggregate string) (Condition, error) {
	return conditionScript.With(s.keys(aggregate).script(), script.None{}).Run(ctx, s.rdb)
}
