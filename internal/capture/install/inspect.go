package install

import (
	"context"
	"errors"
	"fmt"
	"slices"

	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/capture/follow"
	"github.com/settle/settle/internal/capture/keyform"
	"github.com/settle/settle/internal/capture/lookup"
	"github.com/settle/settle/internal/capture/reads"
	"github.com/settle/settle/internal/capture/trigger"
	"github.com/settle/settle/internal/capture/wal"
	"github.com/settle/settle/internal/database"
)

// A Gap is a way in which changes can pass the outbox by.
type Gap struct {
	Aggregates []string // that it concerns; the empty name stands for all
	Text       string
}

// Findings are what one inspection found.
type Findings struct {
	Gaps     []Gap
	Warnings []string
	// BlindSpots are how some aggregates can change unseen, though all is installed as well as it can be.
	BlindSpots map[string]string

	Forms         map[string]*keyform.Set // by aggregate
	SchemaHashes  map[SchemaHashID]string
	Tested        map[string]map[string]Tested // by aggregate, and by the name of the lookup
	Sites         map[string]reads.Site        // of followed code, by aggregate
	Reports       Reports                      // of the installed triggers
	HasLookups    bool                         // their table is there
	HasFleetTable bool                         // and the relay may read it
	HasNeedsTable bool                         // likewise

	// Needs are the spec's, by ID. There are none if the relay cannot record them.
	Needs map[string]Need
	// CanReadLog says that the spec asks for the log, and that the server has all that it takes.
	CanReadLog bool

	derived     ruleBook
	tables      map[string]bool // the names of all that have triggers
	partitioned map[string]bool // the aggregates that read a partitioned one
	hasFamily   map[string]bool // likewise; see trigger.State
	readings    []string        // see follow.Derivation.Readings
}

// A SchemaHashID names something that an aggregate depends on, and that can change with no trigger fired.
type SchemaHashID struct{ Aggregate, of string }

func (id SchemaHashID) String() string { return id.Aggregate + " " + id.of }

// Err returns the gaps as one error, if there are any.
func (f *Findings) Err() error {
	var gaps []error
	for _, gap := range f.Gaps {
		gaps = append(gaps, errors.New(gap.Text))
	}
	return errors.Join(gaps...)
}

// Misses reports whether a gap or a blind spot concerns the aggregate.
func (f *Findings) Misses(aggregate string) bool {
	concerns := func(gap Gap) bool {
		return slices.Contains(gap.Aggregates, aggregate) || slices.Contains(gap.Aggregates, "")
	}
	return slices.ContainsFunc(f.Gaps, concerns) || f.BlindSpots[aggregate]+f.BlindSpots[""] != ""
}

// MayBeNewPartition reports whether a trigger has named a table that the aggregate did not have.
func (f *Findings) MayBeNewPartition(aggregate, table string) bool {
	return f.partitioned[aggregate] && !f.tables[table]
}

// MayReadUnpublished reports whether a rebuild could read a partition of which the log says nothing.
func (f *Findings) MayReadUnpublished(aggregate string) bool { return f.hasFamily[aggregate] }

func (f *Findings) addGap(aggregates []string, format string, args ...any) {
	f.Gaps = append(f.Gaps, Gap{aggregates, fmt.Sprintf(format, args...)})
}

// EveryAggregate is a list of names that stands for all.
var EveryAggregate = []string{""}

// An Inspector compares what is installed in a database with a Spec. It is not safe for concurrent use.
type Inspector struct {
	db      *database.DB
	spec    Spec
	finder  *lookup.Finder
	derived map[string]*follow.Derivation // by aggregate
}

// NewInspector returns an Inspector. It does not connect yet.
func NewInspector(db *database.DB, spec Spec, finder *lookup.Finder) *Inspector {
	return &Inspector{db: db, spec: spec, finder: finder, derived: map[string]*follow.Derivation{}}
}

// Inspect changes nothing. An error means that it could not tell.
func (in *Inspector) Inspect(ctx context.Context) (*Findings, error) {
	f := &Findings{
		Forms: map[string]*keyform.Set{}, SchemaHashes: map[SchemaHashID]string{}, BlindSpots: map[string]string{}, Tested: map[string]map[string]Tested{},
		partitioned: map[string]bool{}, hasFamily: map[string]bool{}, tables: map[string]bool{}, derived: ruleBook{}, Sites: map[string]reads.Site{},
	}
	for _, step := range []func(context.Context, *Findings) error{in.inspectTables, in.inspectByHand, in.inspectFollowed, in.inspectNeeds, in.inspectGrants} {
		if err := step(ctx, f); err != nil {
			return nil, err
		}
	}
	// A gap that is only an outage in disguise must not be believed.
	return f, in.db.PingContext(ctx)
}

func (in *Inspector) inspectTables(ctx context.Context, f *Findings) error {
	if err := in.db.PingContext(ctx); err != nil {
		return err
	}
	columns, err := columnsOf(ctx, in.db, OutboxTable)
	if err != nil {
		f.addGap(EveryAggregate, "the table settle_outbox is missing or cannot be read (%v); %s", err, trigger.Remedy)
	} else if !slices.Contains(columns, "event_tag") {
		f.addGap(EveryAggregate, "the table settle_outbox lacks a column; run: %s", addTagColumn)
	} else if _, err := in.db.ExecContext(ctx, "select "+OutboxColumns+", created_at from settle_outbox limit 0"); err != nil {
		f.addGap(EveryAggregate, "the table settle_outbox is out of date (%v); add the columns that `settle outbox sql` prints", err)
	}

	if f.HasLookups, err = in.db.HasTable(ctx, LookupsTable); err != nil {
		return err
	}
	if err := in.inspectFleetTable(ctx, f); err != nil {
		return err
	}
	if in.spec.needsLookupsTable() && !f.HasLookups {
		f.addGap(EveryAggregate, "the table settle_lookups is missing; %s", trigger.Remedy)
	}
	if in.db.Dialect != database.Postgres {
		return nil
	}
	hidden, err := database.Column[string](ctx, in.db,
		"select name from unnest(array['settle_outbox', 'settle_lookups', 'settle_rules', 'settle_fleet', 'settle_needs']) name where row_security_active(to_regclass(name))")
	for _, table := range hidden {
		f.addGap(EveryAggregate, "row security may hide rows of %s from the relay; disable it there, or give the relay's role BYPASSRLS", table)
	}
	return err
}

// LacksFleetTable is the warning for an outbox that an earlier release has installed.
const LacksFleetTable = "nothing keeps a second fleet from taking the outbox's rows, since the table settle_fleet is missing or closed to the relay; " +
	trigger.Remedy + ", and grant the relay SELECT, INSERT and UPDATE on it"

func (in *Inspector) inspectFleetTable(ctx context.Context, f *Findings) (err error) {
	f.HasFleetTable, err = in.db.HasTable(ctx, FleetTable)
	if f.HasFleetTable && in.db.Dialect == database.Postgres {
		err = in.db.QueryRowContext(ctx, "select bool_and(has_table_privilege('settle_fleet', needed)) from unnest(array['select', 'insert', 'update']) needed").
			Scan(&f.HasFleetTable)
	} else if f.HasFleetTable && in.db.Dialect == database.MySQL {
		_, refusal := in.db.ExecContext(ctx, "update settle_fleet set term = term where 1 = 0")
		f.HasFleetTable = refusal == nil
	}
	if !f.HasFleetTable && len(f.Gaps) == 0 {
		f.Warnings = append(f.Warnings, LacksFleetTable)
	}
	return err
}

func (in *Inspector) formsOf(f *Findings, aggregate string) *keyform.Set {
	if f.Forms[aggregate] == nil {
		f.Forms[aggregate] = &keyform.Set{Pattern: in.spec.Patterns[aggregate]}
	}
	return f.Forms[aggregate]
}

func (in *Inspector) inspectTable(ctx context.Context, f *Findings, t *trigger.Table) (trigger.State, error) {
	inspect := trigger.Inspect
	if in.spec.FromLog {
		inspect = wal.Inspect
	}
	state, err := inspect(ctx, in.db, t)
	for _, gap := range state.Gaps {
		f.addGap(t.Aggregates(), "%s", gap)
	}
	for _, aggregate := range t.Aggregates() {
		f.SchemaHashes[SchemaHashID{aggregate, in.schemaHashName(t)}] = state.SchemaHash
		if state.BlindSpot != "" {
			f.BlindSpots[aggregate] = state.BlindSpot
		}
		f.partitioned[aggregate] = f.partitioned[aggregate] || state.Partitions != nil
		f.hasFamily[aggregate] = f.hasFamily[aggregate] || state.HasFamily
	}
	for _, name := range append(state.Partitions, t.Name) {
		f.tables[name] = true
	}
	if state.BlindSpot != "" {
		f.Warnings = append(f.Warnings, state.BlindSpot)
	}
	f.Warnings = append(f.Warnings, state.Warnings...)
	return state, err
}

// schemaHashName differs between triggers and the log, since both run while a deploy changes from one to the other.
func (in *Inspector) schemaHashName(t *trigger.Table) string {
	if in.spec.FromLog {
		return fmt.Sprint(t, " in the log")
	}
	return fmt.Sprint(t, " ", t.IsFollowed)
}

func (in *Inspector) inspectByHand(ctx context.Context, f *Findings) error {
	for _, t := range in.spec.Tables {
		state, err := in.inspectTable(ctx, f, t)
		if err != nil {
			return err
		}
		for _, rule := range t.Rules {
			in.addForm(ctx, f, t, rule.Target, state)
		}
	}
	return nil
}

func (in *Inspector) addForm(ctx context.Context, f *Findings, t *trigger.Table, target template.Target, state trigger.State) {
	form := keyform.NewForm(target, func(column string) keyform.Kind {
		if kind, exists := state.Kinds[column]; exists {
			return kind
		}
		return keyform.Exact // a gap says that it is missing
	})
	if target.Lookup != nil {
		var err error
		if form, err = in.finder.Try(ctx, target); err != nil {
			f.addGap(nil, "the lookup for %s on %s fails, so each change invalidates all keys: %v", target.Aggregate, t, err)
			return
		}
	}
	// A handler spells its own tags.
	if set := in.formsOf(f, target.Aggregate); target.Tag == nil && !target.All {
		set.Forms = append(set.Forms, form)
		if form.IsUnknown() {
			f.Warnings = append(f.Warnings, fmt.Sprintf("each change of %s invalidates all keys of %s, since equal values of its key's type "+
				"may be written differently; make the key of a column of text, integers or UUIDs, which may be a generated one", t, target.Aggregate))
		}
	}
}
