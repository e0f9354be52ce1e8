// Package install writes the SQL that gives a database an outbox, with its triggers, and has the
// [Inspector] that finds the gaps in what is installed.
package install

import (
	"slices"

	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/capture/follow"
	"github.com/settle/settle/internal/capture/trigger"
)

// The tables of an outbox.
const (
	OutboxTable  = "settle_outbox"
	LookupsTable = "settle_lookups"
)

// A Spec is what a settle.yaml asks of one database's outbox.
type Spec struct {
	Tables   []*trigger.Table // watched by hand
	Followed []follow.Query
	Patterns map[string]template.Pattern // of the aggregates' keys
}

// Rules returns those of the tables.
func (s Spec) Rules() (rules []trigger.Rule) {
	for _, t := range s.Tables {
		rules = append(rules, t.Rules...)
	}
	return rules
}

// ListedAggregates returns those that the listed triggers name, each once.
func (s Spec) ListedAggregates() (names []string) {
	for _, t := range s.Tables {
		names = append(names, t.Aggregates()...)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// AggregatesElsewhere returns those of them that another process builds.
func (s Spec) AggregatesElsewhere() []string {
	return slices.DeleteFunc(s.ListedAggregates(), func(name string) bool {
		_, isInFile := s.Patterns[name]
		return isInFile
	})
}

// Aggregates returns those that its triggers name.
func (s Spec) Aggregates() []string {
	names := s.ListedAggregates()
	for _, q := range s.Followed {
		names = append(names, q.Aggregate)
	}
	return names
}

func (s Spec) needsLookups() bool {
	return len(s.Followed) > 0 || slices.ContainsFunc(s.Rules(), func(rule trigger.Rule) bool { return rule.Target.Lookup != nil })
}

// Feeds reports whether its triggers write keys of the aggregate.
func (s Spec) Feeds(aggregate string) bool {
	return slices.ContainsFunc(s.Followed, func(q follow.Query) bool { return q.Aggregate == aggregate }) ||
		slices.ContainsFunc(s.Rules(), func(rule trigger.Rule) bool {
			return rule.Target.Aggregate == aggregate && len(rule.Target.Names()) > 0
		})
}

// WatchesTables reports whether it has any triggers.
func (s Spec) WatchesTables() bool { return len(s.Tables)+len(s.Followed) > 0 }
