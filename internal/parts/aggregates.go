package parts

import (
	"context"
	"crypto/sha256"
	"fmt"
	"iter"
	"maps"
	"net/http"
	"slices"

	"github.com/settle/settle/config"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/capture/lookup"
	"github.com/settle/settle/internal/capture/relay"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/worker"
)

// Handler returns that of an aggregate.
func (d *Databases) Handler(a config.Aggregate) (handlers.Handler, error) {
	if q := a.SQL; q != nil {
		from := d.sources[q.Database]
		query := handlers.Query{
			Text: q.Query, Args: Reveal(q.Args), Result: handlers.Shape(q.Result), JSON: q.JSON, Tags: q.Tags, Settings: revealEach(q.Settings),
			Batch: handlers.SQLBatch{Size: q.BatchSize, Key: q.BatchKey, AsJSON: from.Dialect != database.Postgres},
		}
		if from.replica != nil {
			query.Connect = from.replica.Connect
		}
		return handlers.SQL(from.DB.DB, query)
	}
	h := a.HTTP
	return handlers.HTTP(handlers.Endpoint{
		URL: string(h.URL), Method: h.Method, Headers: revealEach(h.Headers), Absent: h.Absent, Body: string(h.Body), NoResult: h.NoResult, BatchSize: h.BatchSize,
	})
}

// HasSideEffects takes any method but GET for one that has, unless the file asks for an audit.
func HasSideEffects(a config.Aggregate) bool {
	mayWrite := a.HTTP != nil && a.HTTP.Method != http.MethodGet && a.HTTP.BatchSize == 0 && a.Code == nil
	return a.HasNoResult() || mayWrite && a.Policy.Audit == 0
}

// mayLeadToSideEffects looks through on_change, and takes an aggregate of another process for one that has them.
func mayLeadToSideEffects(file *config.File, aggregate string) bool {
	reached := []string{aggregate}
	for next := 0; next < len(reached); next++ {
		if isTagOfAny := reached[next] == ""; isTagOfAny { // which finds only stored keys anyway
			continue
		}
		i := slices.IndexFunc(file.Aggregates, func(a config.Aggregate) bool { return a.Name == reached[next] })
		if i < 0 || HasSideEffects(file.Aggregates[i]) {
			return true
		}
		for _, target := range file.Aggregates[i].OnChange {
			if !slices.Contains(reached, target.Aggregate) {
				reached = append(reached, target.Aggregate)
			}
		}
	}
	return false
}

// Policies returns those of an aggregate, given the relays of its process by their databases.
func (d *Databases) Policies(a config.Aggregate, relays map[string]*relay.Relay) ([]worker.Policy, error) {
	policies := policiesOf(a)
	if a.SQL != nil && !a.HasNoResult() {
		db := d.Primaries[a.SQL.Database]
		policies = append(policies, worker.Source(db.Address, db.Identity))
	}
	if warm := a.Policy.WarmQuery; warm != nil {
		policies = append(policies, warmPolicy(d.Primaries[warm.Database], warm.Query))
	}
	var feeding []*relay.Relay
	for _, name := range slices.Sorted(maps.Keys(relays)) {
		if relays[name].Feeds(a.Name) {
			feeding = append(feeding, relays[name])
		}
	}
	if len(feeding) == 0 {
		return policies, nil
	}
	vet, err := vetPolicy(a, feeding)
	return append(policies, vet), err
}

// policiesOf names only what the file sets, so that the defaults stay the worker's.
func policiesOf(a config.Aggregate) []worker.Policy {
	p := a.Policy
	policies := []worker.Policy{worker.Revision(a.Revision), worker.Variant(a.Variant), worker.OnChange(a.OnChange...), worker.Warm(p.Warm...)}
	add := func(set bool, policy worker.Policy) {
		if set {
			policies = append(policies, policy)
		}
	}
	add(a.Origin != "", worker.Origin(a.Origin))
	add(a.NoKey, worker.NoKey())
	add(!a.NoKey && a.KeyPattern != "", worker.KeyPattern(a.KeyPattern))
	add(p.Public, worker.Public())
	add(p.Leading, worker.Leading())
	add(p.Lazy, worker.Lazy())
	add(p.MaxLag > 0, worker.MaxLag(p.MaxLag))
	add(p.Cooldown > 0, worker.Cooldown(p.Cooldown))
	add(p.Timeout > 0, worker.Timeout(p.Timeout))
	add(p.Refresh > 0, worker.Refresh(p.Refresh))
	add(p.DormantAfter > 0, worker.DormantAfter(p.DormantAfter))
	add(p.Concurrency > 0, worker.Concurrency(p.Concurrency))
	add(p.MaxRequested > 0, worker.MaxRequested(p.MaxRequested))
	add(p.MaxAttempts > 0, worker.MaxAttempts(p.MaxAttempts))
	add(p.FairBy != "", worker.FairBy(p.FairBy))
	add(p.MaxSize > 0, worker.MaxSize(p.MaxSize))
	add(p.Tags || a.Code != nil, worker.Tags(p.TagTemplates...))
	add(p.Audit > 0, worker.Audit(p.Audit))
	add(HasSideEffects(a), worker.SideEffects())
	if p.Debounce != nil {
		policies = append(policies, worker.Debounce(*p.Debounce))
	}
	if p.MaxWait != nil {
		policies = append(policies, worker.MaxWait(*p.MaxWait))
	}
	if p.AbsentTTL != nil {
		policies = append(policies, worker.AbsentTTL(*p.AbsentTTL))
	}
	if p.TTL != nil {
		policies = append(policies, worker.TTL(*p.TTL))
	}
	return policies
}

// Reveal returns the texts of secrets.
func Reveal(secrets []config.Secret) (plain []string) {
	for _, secret := range secrets {
		plain = append(plain, string(secret))
	}
	return plain
}

func revealEach(secrets map[string]config.Secret) map[string]string {
	plain := map[string]string{}
	for name, secret := range secrets {
		plain[name] = string(secret)
	}
	return plain
}

// warmPolicy streams the keys, so that a million need no memory.
func warmPolicy(db *database.DB, query string) worker.Policy {
	return worker.WarmFrom(fmt.Sprintf("%.8x", sha256.Sum256([]byte(query))), func(ctx context.Context) iter.Seq2[string, error] {
		return lookup.Keys(ctx, db, query)
	})
}
