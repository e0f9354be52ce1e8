// Package install writes the SQL that gives a database an outbox, with its triggers, and has the
// [Inspector] that finds the gaps in what is installed.
package install

import (
	"crypto/sha256"
	"fmt"
	"slices"

	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/capture/follow"
	"github.com/settle/settle/internal/capture/trigger"
)

// The tables of an outbox.
const (
	OutboxTable  = "settle_outbox"
	LookupsTable = "settle_lookups"
	FleetTable   = "settle_fleet"
	NeedsTable   = "settle_needs"
)

// A Spec is what a settle.yaml asks of one database's outbox.
type Spec struct {
	Tables     []*trigger.Table // watched by hand
	Followed   []follow.Query
	Code       []Code
	CodeTables []string                    // that it may read; none for all
	FromLog    bool                        // the tables' changes come from the log, and not from triggers
	IsImplied  bool                        // only those have asked for an outbox
	Patterns   map[string]template.Pattern // of the aggregates' keys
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
	for _, code := range s.Code {
		names = append(names, code.Aggregate)
	}
	return names
}

// follows reports whether some of its rules are derived.
func (s Spec) follows() bool { return len(s.Followed)+len(s.Code) > 0 }

func (s Spec) listsLookups() bool {
	return slices.ContainsFunc(s.Rules(), func(rule trigger.Rule) bool { return rule.Target.Lookup != nil })
}

func (s Spec) needsLookupsTable() bool {
	return !s.FromLog && (s.follows() || s.listsLookups())
}

// ReadsLog reports whether it has any table whose changes come from the log.
func (s Spec) ReadsLog() bool { return s.FromLog && s.WatchesTables() }

// Fed lists the aggregates that the outbox is known to feed. An app may write rows for any, to one that the file lists.
func (s Spec) Fed() []string {
	if !s.IsImplied {
		return EveryAggregate
	}
	return slices.Sorted(slices.Values(s.Aggregates()))
}

// Digest differs if the spec asks for other triggers.
func (s Spec) Digest() string {
	hash := sha256.New()
	_, _ = fmt.Fprintln(hash, s.FromLog, s.Code, s.CodeTables)
	for _, t := range s.Tables {
		_, _ = fmt.Fprintln(hash, t, t.Specs())
	}
	for _, q := range s.Followed {
		_, _ = fmt.Fprintln(hash, q)
	}
	return fmt.Sprintf("%.8x", hash.Sum(nil))
}

// Feeds reports whether its triggers write keys of the aggregate.
func (s Spec) Feeds(aggregate string) bool {
	return slices.ContainsFunc(s.Followed, func(q follow.Query) bool { return q.Aggregate == aggregate }) ||
		slices.ContainsFunc(s.Code, func(code Code) bool { return code.Aggregate == aggregate }) ||
		slices.ContainsFunc(s.Rules(), func(rule trigger.Rule) bool {
			return rule.Target.Aggregate == aggregate && len(rule.Target.Names()) > 0
		})
}

// WatchesTables reports whether it has any rules.
func (s Spec) WatchesTables() bool { return len(s.Tables) > 0 || s.follows() }
