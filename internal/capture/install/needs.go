package install

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"
	"time"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/capture/follow"
	"github.com/settle/settle/internal/capture/keyform"
	"github.com/settle/settle/internal/capture/trigger"
	"github.com/settle/settle/internal/capture/wal"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/store"
)

// NoteNeedsEvery is how often a relay says that it is running.
const NoteNeedsEvery = 5 * time.Second

const (
	isLive = "seen_at > now() - interval '15 seconds'"
	// Until then the log's reader goes on with a need, so its workers can restart with nothing rebuilt.
	isAbandoned = "seen_at < now() - interval '10 minutes'"
)

// A Need is the rules that one definition of an aggregate relies on. Relays keep theirs in settle_needs.
// An installation only keeps what these ask for, and never runs their SQL, since a relay may write them.
type Need struct {
	Aggregate string         `json:"aggregate"`
	FromLog   bool           `json:"from_log,omitempty"`
	Followed  []follow.Rule  `json:"followed,omitempty"`
	Listed    []trigger.Spec `json:"listed,omitempty"`
	Forms     *keyform.Set   `json:"forms,omitempty"` // any relay may take its rows, and must know how its keys are spelled
}

// needs returns the spec's, given the rules of its followed queries.
func (s Spec) needs(derived ruleBook, forms map[string]*keyform.Set) (needs []Need) {
	for _, aggregate := range slices.Compact(slices.Sorted(slices.Values(s.Aggregates()))) {
		need := Need{Aggregate: aggregate, FromLog: s.FromLog, Followed: derived[aggregate], Forms: forms[aggregate]}
		for _, t := range s.Tables {
			need.Listed = append(need.Listed, t.SpecsFor(aggregate)...)
		}
		needs = append(needs, need)
	}
	return needs
}

// ID follows from the rules.
func (n Need) ID() string { return store.Digest(n) }

// A row's id names the database too, so that the rows of a restored dump collide with none.
const ownIDs = "array(select id || ' ' || " + database.PostgresHistorySQL + " from unnest($1::text[]) as id)"

// NoteNeeds records that a relay has these needs, and forgets those that none has had for a while.
// It returns a token for each one's ID, which changes if the need has been forgotten in between.
func NoteNeeds(ctx context.Context, db *database.DB, needs map[string]Need) (tokens map[string]string, err error) {
	type noted struct{ id, token string }
	ids := slices.Sorted(maps.Keys(needs))
	rows, err := database.Collect(ctx, db, func(n *noted) []any { return []any{&n.id, &n.token} }, fmt.Sprintf(`
		with own as (select id, aggregate, token, seen_at from settle_needs where id = any (%s)),
		touched as (update settle_needs set seen_at = now() where id in (
			select id from settle_needs where id in (select id from own) and seen_at < now() - interval '2 seconds' for update skip locked)),
		forgotten as (delete from settle_needs where id in (
			select id from settle_needs where id not in (select id from own) and (%s or not %s and aggregate in (select aggregate from own))
			for update skip locked) returning id)
		select split_part(id, ' ', 1), token::text from own
		union all select '', %s::text where exists (select from forgotten)`, ownIDs, isAbandoned, isLive, wal.NewRulesSQL), ids)
	tokens = map[string]string{}
	for _, row := range rows {
		tokens[row.id] = row.token
	}
	delete(tokens, "")
	if err != nil || len(tokens) == len(needs) {
		return tokens, err
	}

	_, err = db.ExecContext(ctx, fmt.Sprintf(`
		with added as (insert into settle_needs (id, aggregate, need)
			select key || ' ' || %s, value ->> 'aggregate', value::text from json_each($1::text::json) order by 1 on conflict do nothing returning id)
		select %s where exists (select from added)`, database.PostgresHistorySQL, wal.NewRulesSQL), store.JSON(needs))
	if err != nil {
		return nil, err
	}
	return NoteNeeds(ctx, db, needs)
}

// ReleaseNeeds tells the next installation that no relay has these needs any more.
func ReleaseNeeds(ctx context.Context, db *database.DB, needs map[string]Need) error {
	_, err := db.ExecContext(ctx, "update settle_needs set seen_at = now() - interval '15 seconds' where id = any ("+ownIDs+")", slices.Collect(maps.Keys(needs)))
	return err
}

// ReadForms returns how the keys of those aggregates are spelled that some relay has a need for.
func ReadForms(ctx context.Context, db *database.DB, aggregates []string) (map[string]*keyform.Set, error) {
	needs, err := readNeeds(ctx, db, "aggregate = any ($1::text[])", aggregates)
	forms := map[string]*keyform.Set{}
	for _, need := range needs {
		if known := forms[need.Aggregate]; known != nil && need.Forms != nil {
			known.Forms = append(known.Forms, need.Forms.Forms...)
		} else if need.Forms != nil {
			forms[need.Aggregate] = need.Forms
		}
	}
	return forms, err
}

func readNeeds(ctx context.Context, db *database.DB, condition string, args ...any) (needs []Need, err error) {
	texts, err := database.Column[string](ctx, db, "select need from settle_needs where "+condition+" order by id", args...)
	needs = make([]Need, len(texts))
	for i := 0; i < len(texts) && err == nil; i++ {
		err = json.Unmarshal([]byte(texts[i]), &needs[i])
	}
	return needs, err
}

// gather returns the rules of those needs whose changes come from the log, or else from triggers.
func gather(needs []Need, fromLog bool) (followed ruleBook, listed []*trigger.Table, err error) {
	var specs []trigger.Spec
	followed = ruleBook{}
	for _, need := range needs {
		if need.FromLog == fromLog {
			followed[need.Aggregate], specs = append(followed[need.Aggregate], need.Followed...), append(specs, need.Listed...)
		}
	}
	listed, err = trigger.Tables(specs)
	return followed, listed, err
}

// LogRules are those of all relays that read the log.
type LogRules struct {
	Tables []*trigger.Table
	// Lookups has the query of each derived one whose function is not installed.
	Lookups map[string]string
	Reports Reports
}

// ReadLogRules reads them from settle_needs.
func ReadLogRules(ctx context.Context, db *database.DB) (rules LogRules, err error) {
	needs, err := readNeeds(ctx, db, "true")
	if err != nil {
		return rules, err
	}
	followed, listed, err := gather(needs, true)
	if err != nil {
		return rules, err
	}
	routes := followed.lookups()
	missing, err := missingLookups(ctx, db, routes)
	rules = LogRules{Tables: append(listed, followed.tables()...), Lookups: map[string]string{}, Reports: followed.reports()}
	for _, name := range missing {
		rules.Lookups[name] = lookupBody(routes[name])
	}
	return rules, err
}

// LookupSteps returns the most that one of the needs' lookups can have.
func LookupSteps(needs map[string]Need) (steps int) {
	for _, need := range needs {
		for _, rule := range need.Followed {
			steps = max(steps, len(rule.Steps))
			if rule.Reach == follow.Rows {
				steps = max(steps, follow.MostTieSteps)
			}
		}
		for _, spec := range need.Listed {
			if slices.ContainsFunc(spec.Invalidate, func(target event.Target) bool { return target.Lookup != nil }) {
				return follow.MostSteps
			}
		}
	}
	return steps
}
