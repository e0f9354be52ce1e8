package store

import (
	"crypto/sha256"
	"encoding/hex"
	"slices"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/state"
)

// A Definition is what the fleet knows of an aggregate. Replicas differ during a deploy, so
// Redis notes each one that is at work. Once nobody has one any more, its parts say what to invalidate.
type Definition struct {
	state.Policy // a change invalidates nothing

	Revision string `json:"revision"`         // what the handler computes; a change invalidates the aggregate
	Origin   string `json:"origin,omitempty"` // a digest of where its endpoint is, and of what it is given; a change does too
	Wiring   Wiring `json:"wiring,omitzero"`  // a change invalidates its dependents too

	Timeout    state.Millis `json:"timeout"`
	KeyPattern string       `json:"key_pattern"`
	Public     bool         `json:"public"`
	Tags       bool         `json:"tags,omitempty"`
	// SideEffects says that the handler is run for what it does, so no audit may run it.
	SideEffects bool `json:"side_effects,omitempty"`
}

// A Fingerprint tells the parts of definitions apart.
type Fingerprint struct {
	Revision string `json:"revision"`
	Wiring   string `json:"wiring"`
	Policy   string `json:"policy"` // all the rest
}

// Fingerprint returns that of d.
func (d Definition) Fingerprint() Fingerprint {
	parts := Fingerprint{Revision: d.Revision + d.Origin, Wiring: d.Wiring.ID}
	d.Revision, d.Origin, d.Wiring = "", "", Wiring{}
	parts.Policy = Digest(d)
	return parts
}

// ID is short, and differs if any part does.
func (f Fingerprint) ID() string { return Digest(f) }

// A Wiring says where one replica lets changes go: which keys it accepts, and whom it tells.
// An old replica forwards nothing to a dependent that only a new one knows.
type Wiring struct {
	ID         string   `json:"id"`
	KeyPattern string   `json:"key_pattern,omitempty"`
	Dependents []string `json:"dependents,omitempty"`
}

// NewWiring returns a Wiring whose ID follows from all that it is given, but not from the targets' order.
func NewWiring(keyPattern string, targets []event.Target, rest ...string) Wiring {
	w := Wiring{KeyPattern: keyPattern}
	var parts []string
	for _, t := range targets {
		w.Dependents = append(w.Dependents, t.Aggregate)
		parts = append(parts, template.Describe(t))
	}
	slices.Sort(w.Dependents)
	w.Dependents = slices.Compact(w.Dependents)
	slices.Sort(parts)
	w.ID = Digest([][]string{{keyPattern}, parts, rest})
	return w
}

// DefinitionChanged is the reason of the invalidations that end a deploy.
const DefinitionChanged = "definition changed"

// Missed returns what makes good that replicas have had both wirings.
func (w Wiring) Missed(other Wiring) (invs []event.Invalidation) {
	for _, aggregate := range slices.Compact(slices.Sorted(slices.Values(slices.Concat(w.Dependents, other.Dependents)))) {
		invs = append(invs, event.Invalidation{Aggregate: aggregate, All: true, Reason: DefinitionChanged})
	}
	return invs
}

// Digest returns a short text that differs if the values do, and gives none of them away.
func Digest[T any](value T) string {
	sum := sha256.Sum256([]byte(JSON(value)))
	return hex.EncodeToString(sum[:8])
}
