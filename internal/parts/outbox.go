package parts

import (
	"context"
	"slices"

	"github.com/settle/settle/config"
	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/capture/follow"
	"github.com/settle/settle/internal/capture/install"
	"github.com/settle/settle/internal/capture/relay"
	"github.com/settle/settle/internal/capture/trigger"
	"github.com/settle/settle/worker"
)

// OutboxSpec returns what file asks of a database's outbox, and whether it has one.
func OutboxSpec(file *config.File, database string) (spec install.Spec, hasOutbox bool, err error) {
	i := slices.IndexFunc(file.Outboxes, func(box config.Outbox) bool { return box.Database == database })
	if i < 0 {
		return spec, false, nil
	}
	var triggers []trigger.Spec
	for _, t := range file.Outboxes[i].Triggers {
		triggers = append(triggers, trigger.Spec(t))
	}
	spec.Patterns, spec.IsImplied = map[string]template.Pattern{}, file.Outboxes[i].IsImplied
	for _, a := range file.Aggregates {
		spec.Patterns[a.Name], _ = template.ParsePattern(patternOf(a)) // config has checked it
		if a.SQL != nil && a.SQL.Follow && a.SQL.Database == database {
			spec.Followed = append(spec.Followed, FollowQuery(file, a))
		}
		if a.Code != nil && a.Code.Database == database {
			spec.Code = append(spec.Code, CodeOf(a))
		}
	}
	for _, db := range file.Databases {
		if db.Name == database {
			spec.FromLog, spec.CodeTables = db.FromLog, db.Tables
		}
	}
	spec.Tables, err = trigger.Tables(triggers)
	return spec, true, err
}

func patternOf(a config.Aggregate) string {
	if a.NoKey {
		return template.OnlyEmptyKey
	}
	return a.KeyPattern
}

// FollowQuery returns an aggregate's SQL as the package follow takes it.
func FollowQuery(file *config.File, a config.Aggregate) follow.Query {
	q := queryOf(a)
	q.NeedsEachKey = mayLeadToSideEffects(file, a.Name)
	q.OnReplica = slices.ContainsFunc(file.Databases, func(db config.Database) bool {
		return db.Name == a.SQL.Database && db.Replica != "" && db.Replica != db.URL
	})
	return q
}

func queryOf(a config.Aggregate) follow.Query {
	return follow.Query{
		Aggregate: a.Name, Text: a.SQL.Query, Args: Reveal(a.SQL.Args), Settings: revealEach(a.SQL.Settings),
		KeyPattern: patternOf(a), Accept: a.SQL.Accept, Refreshes: a.Policy.Refresh > 0, HasDependents: len(a.OnChange) > 0,
	}
}

// vetPolicy makes sure that the relays' triggers can reach each key that is built.
func vetPolicy(a config.Aggregate, relays []*relay.Relay) (worker.Policy, error) {
	pattern, err := template.ParsePattern(patternOf(a))
	var partTags []template.Template
	if err == nil && a.SQL != nil && a.SQL.Follow {
		partTags, err = follow.Tags(queryOf(a))
	}
	return worker.Vet(func(ctx context.Context, key string) (tags []string, err error) {
		for _, tag := range partTags {
			filled, _ := tag.Fill(template.FromKey(key, pattern.Groups(key))) // its hole is a group
			tags = append(tags, filled)
		}
		for i := 0; i < len(relays) && err == nil; i++ {
			tags, err = relays[i].Vet(ctx, a.Name, key, tags)
		}
		return tags, err
	}), err
}
