package store

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"slices"
	"time"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/template"
)

// A Wiring says where one replica lets an aggregate's changes go: which keys it
// accepts, and whom it tells. During a deploy replicas differ, and the old one
// forwards nothing to a dependent that only the new one knows. So Redis notes each
// wiring that was at work, and once only one is left, all that the others may have
// missed is invalidated. A route that has a name is treated in the same way.
type Wiring struct {
	ID         string   `json:"id"`
	KeyPattern string   `json:"key_pattern,omitempty"`
	Dependents []string `json:"dependents,omitempty"`
	Untold     bool     `json:"untold,omitempty"` // by a worker of the first release
}

// untold matches UNTOLD in include/wirings.lua.
var untold = Wiring{ID: "untold", Untold: true}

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
	sum := sha256.Sum256([]byte(encode([][]string{{keyPattern}, parts, rest})))
	w.ID = fmt.Sprintf("%x", sum[:8])
	return w
}

var (
	rewireStep         = newStep[struct{}, Rewired]("rewire")
	routeWiringsScript = newScript[routeWiringsArgs, routeWirings]("route_wirings")
)

// Rewired is what Rewire did.
type Rewired struct {
	Rewired  bool   `lua:"rewired"`
	Outgoing string `lua:"outgoing"`
}

// Rewire invalidates the aggregate, and its dependents under every wiring that was
// at work. Call it once no live worker has another wiring than the queue's.
func (q *Queue) Rewire(ctx context.Context) (Rewired, error) {
	// First, or a crash in between would leave them for ever. Until the script has run, the mixed wirings hold settled reads back.
	isOfAnother := func(lead Lead) bool {
		return lead.Kind == SourceLead && lead.Name == q.Aggregate && lead.Wiring != q.wiring
	}
	if _, err := q.store.DropLeads(ctx, isOfAnother); err != nil {
		return Rewired{}, err
	}
	return rewireStep.run(ctx, q, struct{}{})
}

// NoteKeyPattern records that a worker of the first release had this pattern.
func (q *Queue) NoteKeyPattern(ctx context.Context, pattern string) error {
	w := NewWiring(pattern, nil, untold.ID)
	return q.store.rdb.HSet(ctx, q.keys.wirings(), w.ID, encode(w)).Err()
}

type (
	routeWiringsArgs struct {
		Feed     string `lua:"feed"`
		Wiring   string `lua:"wiring"`
		Untold   string `lua:"untold"`
		Patience Millis `lua:"patience"`
		Kept     Millis `lua:"kept,text"`
	}
	routeWirings struct {
		Retired []string `lua:"retired"`
	}
)

// RewireRoute notes that the route with the feed f runs under a wiring; call it before each of its
// reports. name stays the same when the route is edited.
// If no replica has run it under another for patience, it has deliver invalidate the targets of both.
func (s *Store) RewireRoute(ctx context.Context, name string, f Feed, ours Wiring, patience time.Duration, deliver func(context.Context, []event.Invalidation) error) (rewired bool, err error) {
	const kept = 30 * 24 * time.Hour // in case the route is gone for good
	key := s.fleet().routeWirings(name)
	args := routeWiringsArgs{Feed: f.member(), Wiring: encode(ours), Untold: encode(untold), Patience: ToMillis(patience), Kept: ToMillis(kept)}
	results, err := routeWiringsScript.With(append(s.fleet().roll("feeds"), key), args).Run(ctx, s.rdb)
	if err != nil || len(results.Retired) == 0 {
		return false, err
	}

	retired := results.Retired[0] // any other is for the next call
	var other Wiring
	if err := json.Unmarshal([]byte(retired), &other); err != nil {
		return false, fmt.Errorf("the wirings of %s: %w", f.member(), err)
	}
	var invs []event.Invalidation
	for _, aggregate := range slices.Concat(ours.Dependents, other.Dependents) {
		invs = append(invs, event.Invalidation{Aggregate: aggregate, All: true, Reason: "definition changed"})
	}
	if err := deliver(ctx, invs); err != nil {
		return false, err
	}
	return true, s.rdb.ZRem(ctx, key, retired).Err()
}

// IsRouteMixed reports whether RewireRoute has yet to make good another wiring.
func (s *Store) IsRouteMixed(ctx context.Context, name string) (bool, error) {
	count, err := s.rdb.ZCard(ctx, s.fleet().routeWirings(name)).Result()
	return count > 1, err
}
