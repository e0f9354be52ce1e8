// Package routes turns an app's own events into invalidations, so that the app
// need not know which aggregates depend on them.
//
// A [Route] reads a [Source]: a Redis [Stream], a Redis Pub/Sub [Channel], or a
// [Topic] of any Watermill subscriber. Each runs on a Watermill Router of its
// own, which is started again whenever its subscription ends.
//
// A message is acknowledged once Redis has accepted its invalidations. One that
// can never fill a target goes to that aggregate's "rejected" stream with the
// cause, and holds up nothing.
//
// # Fields
//
// [Route.When] and the {name} holes of a target name a message's fields: the
// members of its JSON payload, its Watermill metadata, or the fields of a plain
// stream entry. A dotted path such as team.id or items.0.id reaches into JSON,
// and {payload} is the whole payload. Whole numbers keep every digit. The fields
// "reason" and "traceparent" are passed on with the invalidations.
package routes

import (
	"context"
	"crypto/sha256"
	"encoding/json"
	"errors"
	"fmt"
	"maps"
	"slices"
	"sync"

	"github.com/rs/zerolog"

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/delivery"
	"github.com/settle/settle/internal/store/fleet"
)

// A Route says which messages invalidate what.
type Route struct {
	// Name shows in status and in the log, and names a stream's consumer group.
	// If empty it is derived from the rest, so that a changed route is a new one
	// and reads its stream again from the start.
	Name   string
	Source Source
	// When, if set, passes only messages in which each of these fields has one of its values.
	When       map[string][]string
	Invalidate []event.Target
}

// Options configure a [Router]. The zero value is ready to use.
type Options struct {
	// Finder runs the lookups of targets.
	Finder event.Finder
	// Beside names the aggregates whose workers all run this Router too. When a deploy leaves them
	// without a route, that is retired. Otherwise it counts as down until `settle retire`.
	Beside []string
	Logger zerolog.Logger
}

// A Router runs routes.
type Router struct {
	client *client.Client
	store  *store.Store
	finder event.Finder
	beside []string
	log    zerolog.Logger

	mu      sync.Mutex
	routes  []*route
	shared  map[string]*sharedSource
	started bool
}

// New returns a Router that sends invalidations through c, and reads streams
// and channels from c's Redis.
func New(c *client.Client, options Options) *Router {
	return &Router{
		client: c, shared: map[string]*sharedSource{}, store: store.New(c.Redis(), c.Namespace()),
		finder: options.Finder, beside: options.Beside, log: options.Logger,
	}
}

// Add checks a route and adds it. Call it before [Router.Run].
func (r *Router) Add(spec Route) error {
	sharedAs := sharedName(spec)
	if spec.Name == "" {
		spec.Name = derivedName(spec)
	}
	added := &route{
		name: spec.Name, source: spec.Source,
		client: r.client, store: r.store, sender: delivery.NewSender(r.store), finder: r.finder,
		log: r.log.With().Str("route", spec.Name).Logger(),
	}
	faults := []error{added.compile(spec)}
	dependency := &added.answerer.Dependency
	dependency.Beside = slices.DeleteFunc(slices.Clone(r.beside), func(name string) bool { return !dependency.Reaches(name) })

	r.mu.Lock()
	defer r.mu.Unlock()
	if r.started {
		faults = append(faults, errors.New("Add was called after Run"))
	}
	// They would share a consumer group, and each see half of the messages.
	if slices.ContainsFunc(r.routes, func(other *route) bool { return other.name == added.name }) {
		faults = append(faults, errors.New("it is given twice; remove one, or give each its own name"))
	}
	if err := errors.Join(faults...); err != nil {
		return fmt.Errorf("route %q: %w", added.name, err)
	}
	r.routes = append(r.routes, added)
	r.share(added, sharedAs, spec)
	return nil
}

// Run runs the routes until ctx ends, and then returns nil. It outlasts any
// outage, and may be called once.
func (r *Router) Run(ctx context.Context) error {
	r.mu.Lock()
	started := r.started
	r.started = true
	r.mu.Unlock()
	if started {
		return errors.New("routes: Run was called twice")
	}

	var running sync.WaitGroup
	hub := wake.NewHub(r.store.Redis())
	for _, route := range r.routes {
		running.Go(func() {
			former := route.formerSelves(ctx, r.routes)
			running.Go(func() { route.replace(ctx, former) })
			route.answerer.Run(ctx, hub)
		})
		running.Go(func() { route.supervise(ctx) })
		running.Go(func() { route.reportLag(ctx) })
		running.Go(func() { route.sender.Run(ctx) })
		running.Go(func() {
			for wake.Sleep(ctx, reportInterval) {
				route.releaseHeld(ctx)
			}
		})
	}
	<-ctx.Done()
	running.Wait()
	return nil
}

// Ready returns an error until reads know of every route, and so cannot pass one by.
func (r *Router) Ready() error {
	r.mu.Lock()
	defer r.mu.Unlock()
	for _, route := range r.routes {
		if err := route.answerer.Ready(); err != nil {
			return err
		}
	}
	return nil
}

// derivedName must give the same name in every release: it is in users' consumer groups.
func derivedName(spec Route) string {
	var targets [][]any
	for _, t := range spec.Invalidate {
		targets = append(targets, []any{t.Aggregate, t.Key, t.Prefix, t.All})
		if t.Tag != "" || t.Lookup != nil {
			targets = append(targets, []any{template.Describe(t)})
		}
	}
	when := map[string][]string{}
	for field, found := range spec.When {
		when[field] = slices.Sorted(slices.Values(found))
	}
	definition, _ := json.Marshal([]any{spec.Source.kind, when, targets})
	sum := sha256.Sum256(definition)
	return fmt.Sprintf("%s-%x", spec.Source.topic, sum[:4])
}

func (r *route) compile(spec Route) error {
	var faults []error
	if spec.Source.open == nil || spec.Source.topic == "" {
		faults = append(faults, errors.New("it has no source; name a stream, a channel or a subscriber's topic"))
	}
	if len(spec.Invalidate) == 0 {
		faults = append(faults, errors.New("it invalidates nothing; give it a target"))
	}
	for _, field := range slices.Sorted(maps.Keys(spec.When)) {
		if len(spec.When[field]) == 0 {
			faults = append(faults, fmt.Errorf("when lists no value for %q, so nothing would pass", field))
		}
		r.when = append(r.when, condition{field, slices.Clone(spec.When[field])})
	}
	for _, raw := range spec.Invalidate {
		if raw.Aggregate != "" && !slices.Contains(r.aggregates, raw.Aggregate) {
			r.aggregates = append(r.aggregates, raw.Aggregate)
		}
		if raw.Lookup != nil && r.finder == nil {
			faults = append(faults, errors.New("a target has a lookup, which needs Options.Finder"))
		}
		target, err := template.ParseTarget(raw)
		faults, r.targets = append(faults, err), append(r.targets, target)
		r.answerer.Dependency.Targets = append(r.answerer.Dependency.Targets, raw.Aggregate)
	}
	r.answerer.Store, r.answerer.Dependency.Kind, r.answerer.Dependency.Name = r.store, fleet.RouteDependency, r.name
	r.answerer.Dependency.NoEnd, r.answerer.CatchUp = !spec.Source.hasEnd, r.catchUp
	r.answerer.Dependency.Wiring = store.Digest(slices.Sorted(slices.Values(r.answerer.Dependency.Targets)))
	return errors.Join(faults...)
}
