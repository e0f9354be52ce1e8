package trigger

import (
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/settle/settle/internal/capture/keyform"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/database/sqltext"
)

// A wantedTrigger is a trigger that a table or a descendant needs, and what is there.
type wantedTrigger struct {
	table, name        string
	bareName           string
	isPartitioned      bool
	depth              int
	isForeign          bool
	isPartition        bool
	isSubscribed       bool
	schemaHash         string
	installed, enabled string // its name and tgenabled; empty if there is none
	source             string // of its function
	hasStyles          bool   // its function sets them all
}

// InspectColumns is the part of Inspect that holds on PostgreSQL however a table's changes are taken.
func InspectColumns(ctx context.Context, db *database.DB, t *Table) (state State, err error) {
	if _, err = state.readPostgresColumns(ctx, db, t); err == nil {
		state.checkColumns(t)
	}
	return state, err
}

// inspectPostgres reads only the catalogue, which needs no right to the table itself.
func inspectPostgres(ctx context.Context, db *database.DB, t *Table) (state State, err error) {
	styled, err := state.readPostgresColumns(ctx, db, t)
	if err != nil {
		return state, err
	}
	state.checkColumns(t)
	if len(state.Gaps) > 0 {
		return state, nil
	}
	fields := func(s *wantedTrigger) []any {
		return []any{
			&s.table, &s.bareName, &s.isPartitioned, &s.name, &s.depth, &s.isForeign, &s.isPartition, &s.isSubscribed,
			&s.schemaHash, &s.installed, &s.enabled, &s.source, &s.hasStyles,
		}
	}
	// A trigger's row is written anew when it is disabled, so its xmin shows that even once it is enabled again.
	wanted, err := database.Collect(ctx, db, fields, `
		select id::regclass::text, (select relname from pg_class where oid = id), relkind = 'p',
			name, depth, relkind = 'f', relispartition, exists (select from pg_subscription_rel where srrelid = id),
			concat(id, ':', relfilenode, ':', tg.xmin, ':', to_regclass('settle_outbox')::oid),
			coalesce(tgname, ''), coalesce(tgenabled::text, ''), case when depth = 0 then coalesce(prosrc, '') else '' end, `+hasStyles+`
		from (`+family("$1")+`) as wanted
		left join (pg_trigger tg join pg_proc on pg_proc.oid = tgfoid and proname = $2) on tgrelid = id and tgtype = kind
		order by depth, id, kind`, t.String(), t.function())
	if err != nil {
		return state, err
	}

	var hashes []string
	for _, s := range wanted {
		hashes = append(hashes, s.schemaHash)
		if wanted[0].isPartitioned {
			state.Partitions = append(state.Partitions, s.bareName)
		}
		if s.enabled == "O" && state.BlindSpot == "" {
			state.BlindSpot = fmt.Sprintf("the trigger %s on %s does not fire under session_replication_role = replica, as in a bulk load, "+
				"since it is not ENABLE ALWAYS; as the table's owner, %s", s.installed, s.table, Remedy)
		}
	}
	state.SetSchemaHash(hashes)
	for _, s := range wanted {
		if gap := s.gap(t); gap != "" && !slices.Contains(state.Gaps, gap) && len(state.Gaps) < 5 {
			state.Gaps = append(state.Gaps, gap)
		}
	}
	if column := t.lookupInputAmong(styled); column != "" && len(state.Gaps) == 0 && !wanted[0].hasStyles {
		state.addGap("the triggers' function on %s writes %s in the style of each session; %s", t, sqltext.Name(column), Remedy)
	}
	return state, err
}

func (s wantedTrigger) gap(t *Table) string {
	place := t.String()
	if s.depth > 0 {
		place = fmt.Sprintf("%s, which inherits from %s,", s.table, t)
	}
	switch {
	case s.isForeign:
		return fmt.Sprintf("%s is a foreign table, which changes elsewhere", place)
	case s.isSubscribed:
		return fmt.Sprintf("%s is filled by a subscription, whose changes no trigger of Settle's sees; watch the publisher", place)
	case s.installed == "" && s.depth > 0 && s.isPartition && s.name == "truncate":
		return "" // a new partition; the schema hash shows its TRUNCATE
	case s.installed == "":
		return fmt.Sprintf("the %s trigger on %s is missing; %s", s.name, place, Remedy)
	case s.depth == 0 && !sameWords(s.source, t.body()):
		return fmt.Sprintf("the triggers' function on %s is out of date; %s", place, Remedy)
	case s.enabled != "O" && s.enabled != "A":
		return fmt.Sprintf("the trigger %s on %s is disabled; %s", s.installed, place, Remedy)
	}
	return ""
}

// sameWords allows for an editor or a migration tool that has changed the line ends and the indentation.
func sameWords(a, b string) bool { return slices.Equal(strings.Fields(a), strings.Fields(b)) }

// lookupInputAmong returns one of the columns from which a lookup starts, or "".
func (t *Table) lookupInputAmong(columns []string) string {
	for _, rule := range t.Rules {
		for _, column := range rule.Inputs() {
			if rule.Target.Lookup != nil && slices.Contains(columns, column) {
				return column
			}
		}
	}
	return ""
}

const virtualColumn = "is a virtual generated column, which reads as NULL in a trigger; make it STORED, or name the columns that it is computed from"

// readPostgresColumns returns those whose text one session may write, and another read as another value.
func (s *State) readPostgresColumns(ctx context.Context, db *database.DB, t *Table) (styled []string, err error) {
	type column struct {
		name, typeName     string
		isLoose, isVirtual bool
	}
	columns, err := database.Collect(ctx, db, func(c *column) []any { return []any{&c.name, &c.typeName, &c.isLoose, &c.isVirtual} }, `
		select attname, `+database.TypeNameSQL("atttypid")+`, not coalesce(collisdeterministic, true), attgenerated = 'v'
		from pg_attribute left join pg_collation c on c.oid = attcollation where attrelid = to_regclass($1) and not attisdropped`, t.String())
	s.Kinds = map[string]keyform.Kind{}
	for _, c := range columns {
		s.Kinds[c.name] = keyform.KindIn(db, c.typeName)
		if c.isLoose && s.Kinds[c.name] == keyform.Exact {
			s.Kinds[c.name] = keyform.Folded
		}
		if c.isVirtual && slices.Contains(t.columns(), c.name) {
			s.addGap("%s of %s %s", sqltext.Name(c.name), t, virtualColumn)
		}
		// A type of the app's own has no name here, and may hold one of the others.
		if slices.Contains([]string{"interval", "money", ""}, strings.TrimPrefix(c.typeName, "_")) {
			styled = append(styled, c.name)
		}
	}
	return styled, err
}
