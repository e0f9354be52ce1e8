// Package outbox turns the rows that an app or its triggers commit to the tables
// settle_outbox and settle_lookups into invalidations. It holds what installs them, an
// [Inspector] that finds the gaps in that, and the [Relay] that moves the rows to Redis.
package outbox

import (
	"slices"

	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/capture/follow"
	"github.com/settle/settle/internal/capture/trigger"
)

// A Spec is what a settle.yaml asks of one database's outbox.
type Spec struct {
	Tables   []*trigger.Table // watched by hand
	Followed []follow.Query
	Patterns map[string]template.Pattern // of the aggregates' keys
}

// rules returns those of the tables.
func (s Spec) rules() (rules []trigger.Rule) {
	for _, t := range s.Tables {
		rules = append(rules, t.Rules...)
	}
	return rules
}

// listedAggregates returns those that the listed triggers name, each once.
func (s Spec) listedAggregates() (names []string) {
	for _, t := range s.Tables {
		names = append(names, t.Aggregates()...)
	}
	return slices.Compact(slices.Sorted(slices.Values(names)))
}

// aggregatesElsewhere returns those of them that another process builds.
func (s Spec) aggregatesElsewhere() []string {
	return slices.DeleteFunc(s.listedAggregates(), func(name string) bool {
		_, isInFile := s.Patterns[name]
		return isInFile
	})
}

// aggregates returns those that its triggers name.
func (s Spec) aggregates() []string {
	names := s.listedAggregates()
	for _, q := range s.Followed {
		names = append(names, q.Aggregate)
	}
	return names
}

func (s Spec) needsLookups() bool {
	return len(s.Followed) > 0 || slices.ContainsFunc(s.rules(), func(rule trigger.Rule) bool { return rule.Target.Lookup != nil })
}

func (s Spec) needsTags() bool {
	return len(s.Followed) > 0 || slices.ContainsFunc(s.rules(), func(rule trigger.Rule) bool { return rule.Target.Tag != nil })
}

func (s Spec) feeds(aggregate string) bool {
	return slices.ContainsFunc(s.Followed, func(q follow.Query) bool { return q.Aggregate == aggregate }) ||
		slices.ContainsFunc(s.rules(), func(rule trigger.Rule) bool {
			return rule.Target.Aggregate == aggregate && len(rule.Target.Names()) > 0
		})
}

func (s Spec) watchesTables() bool { return len(s.Tables)+len(s.Followed) > 0 }
