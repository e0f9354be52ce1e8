package outbox

import (
	"crypto/sha256"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/template"
)

// The two triggers on each watched table.
const (
	rowTrigger      = "settle_outbox_rows"
	truncateTrigger = "settle_outbox_truncate"
)

// A Trigger makes the changes to a PostgreSQL table write outbox rows.
// Names are taken as they are written, letter case included.
type Trigger struct {
	Table      string         // TABLE or SCHEMA.TABLE
	Columns    []string       // if any, an UPDATE counts only if it changes one of these or a target's
	Invalidate []event.Target // {name} is a column of the changed row
}

// Validate reports what is wrong with the trigger, as far as shows without a database.
func (t Trigger) Validate() error {
	_, err := watchedTables(database.Postgres, []Trigger{t})
	return err
}

// A watchedTable gathers the triggers of one table into one function.
type watchedTable struct {
	name       string   // quoted
	columns    []string // quoted; all that the function reads
	aggregates []string
	onRow      string // PL/pgSQL
}

func watchedTables(dialect database.Dialect, triggers []Trigger) ([]*watchedTable, error) {
	if len(triggers) > 0 && dialect != database.Postgres {
		return nil, fmt.Errorf("triggers need PostgreSQL; on %s the app writes its outbox rows itself", dialect)
	}
	var tables []*watchedTable
	for _, trigger := range triggers {
		name, err := quoteTable(trigger.Table)
		if err != nil {
			return nil, err
		}
		i := slices.IndexFunc(tables, func(t *watchedTable) bool { return t.name == name })
		if i < 0 {
			i, tables = len(tables), append(tables, &watchedTable{name: name})
		}
		if err := tables[i].add(trigger); err != nil {
			return nil, fmt.Errorf("trigger on %s: %w", name, err)
		}
	}
	return tables, nil
}

func (t *watchedTable) add(trigger Trigger) error {
	if len(trigger.Invalidate) == 0 {
		return errors.New("it invalidates nothing; give it a target")
	}
	var inserts strings.Builder
	names := slices.Clone(trigger.Columns)
	for _, raw := range trigger.Invalidate {
		target, err := template.ParseTarget(raw)
		if err != nil {
			return err
		}
		// A row that moves to another key has changed, whatever Columns lists.
		names = append(names, target.Names()...)
		t.aggregates = appendNew(t.aggregates, target.Aggregate)
		inserts.WriteString(insertFor(target))
	}
	var columns []string
	for _, name := range names {
		column, err := quoteName(name)
		if err != nil {
			return fmt.Errorf("column %w", err)
		}
		columns, t.columns = appendNew(columns, column), appendNew(t.columns, column)
	}

	if len(trigger.Columns) == 0 {
		t.onRow += "    begin\n" + inserts.String() + "    end;\n"
		return nil
	}
	// As text, because some types (json) have no equality.
	asText := func(record string) string {
		return fmt.Sprintf(`row(%s.%s)::text collate "C"`, record, strings.Join(columns, ", "+record+"."))
	}
	t.onRow += fmt.Sprintf("    if tg_op <> 'UPDATE' or %s\n            <> %s then\n%s    end if;\n", asText("old"), asText("new"), &inserts)
	return nil
}

func appendNew(list []string, item string) []string {
	if slices.Contains(list, item) {
		return list
	}
	return append(list, item)
}

// insertFor writes the old row's key and the new one's. On INSERT there is no
// old row and on DELETE no new one: their columns read as NULL, as does any key
// with a NULL in it.
func insertFor(target template.Target) string {
	aggregate := quoteText(target.Aggregate)
	column, text := "event_key", target.Key
	switch {
	case target.All:
		return insertAll(target.Aggregate)
	case target.Prefix != nil:
		column, text = "event_prefix", target.Prefix
	}
	return fmt.Sprintf(`        insert into settle_outbox (aggregate, %s, reason)
        select distinct %s, filled collate "C", cause
        from (values (%s), (%s)) as changed (filled) where filled is not null;
`, column, aggregate, expression(text, "old"), expression(text, "new"))
}

func insertAll(aggregate string) string {
	return fmt.Sprintf("        insert into settle_outbox (aggregate, event_all, reason) values (%s, true, cause);\n", quoteText(aggregate))
}

func expression(text template.Template, record string) string {
	if len(text) == 0 {
		return "''"
	}
	terms := make([]string, len(text))
	for i, part := range text {
		terms[i] = quoteText(part.Text)
		if part.Name != "" {
			column, _ := quoteName(part.Name) // add reports a bad one
			terms[i] = record + "." + column + "::text"
		}
	}
	return strings.Join(terms, " || ")
}

// body is the function's source, which [Check] compares with the installed one.
func (t *watchedTable) body() string {
	var onTruncate strings.Builder
	for _, aggregate := range t.aggregates {
		onTruncate.WriteString(insertAll(aggregate))
	}
	return fmt.Sprintf(`
declare
    cause text := tg_table_name || '.' || lower(tg_op);
begin
    if tg_op = 'TRUNCATE' then
%s        return null;
    end if;
%s    return null;
end
`, &onTruncate, t.onRow)
}

var notInFunctionName = regexp.MustCompile(`[^a-z0-9]+`)

func (t *watchedTable) function() string {
	readable := strings.Trim(notInFunctionName.ReplaceAllString(strings.ToLower(t.name), "_"), "_")
	sum := sha256.Sum256([]byte(t.name))
	return fmt.Sprintf("settle_outbox_%.36s_%x", readable, sum[:4])
}

// probe selects no row, but fails if the table or one of its columns is missing.
func (t *watchedTable) probe() string {
	return fmt.Sprintf("%s from %s limit 0", strings.Join(append([]string{"1"}, t.columns...), ", "), t.name)
}

// install is one statement, so that it takes effect whole or not at all, even
// in a psql that goes on after an error.
func (t *watchedTable) install() string {
	return "do " + quoteCode("install", fmt.Sprintf(`
begin
-- A misspelt column fails here, and not later in the app's writes.
perform %[1]s;

-- It runs as its owner, so the app's roles need no right to the outbox,
-- and with fixed settings, so a row has the same key in every connection.
create or replace function %[2]s() returns trigger
language plpgsql security definer set timezone = 'UTC' set datestyle = 'ISO'
as %[3]s;
execute format('alter function %[2]s() set search_path = %%s, pg_temp',
    (select relnamespace::regnamespace from pg_class where oid = 'settle_outbox'::regclass));
revoke all on function %[2]s() from public;

create or replace trigger %[5]s after insert or update or delete on %[4]s
for each row execute function %[2]s();
create or replace trigger %[6]s after truncate on %[4]s
for each statement execute function %[2]s();
end
`, t.probe(), t.function(), quoteCode("body", t.body()), t.name, rowTrigger, truncateTrigger)) + ";\n"
}
