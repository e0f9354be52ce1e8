package trigger

import (
	"fmt"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/settle/settle/internal/capture/keyform"
	"github.com/settle/settle/internal/database/sqltext"
)

var postgres = dialect{literal: sqltext.Text, concat: joinedByBars, array: "json_build_array(%s)::text"}

const (
	// MostTexts bounds what one statement gives a rule. Past it, all keys are invalidated.
	MostTexts = 100_000
	// mostTested bounds the texts that keep their tested arguments. A time would make one of each row.
	mostTested = 1000
)

// mostMarks is how many of its last writes a transaction remembers, where a trigger fires for each row.
const mostMarks = 100

var notInFunctionName = regexp.MustCompile(`[^a-z0-9]+`)

// function returns the name of the one that all of the table's triggers run.
func (t *Table) function() string {
	family := "outbox"
	if t.IsFollowed {
		family = "follow"
	}
	readable := strings.Trim(notInFunctionName.ReplaceAllString(strings.ToLower(t.String()), "_"), "_")
	return fmt.Sprintf("settle_%s_%.36s_%s", family, readable, t.hash())
}

// textIn returns the SQL for what a row gives the rule, which is NULL if it gives nothing.
func (r Rule) textIn(row string) string {
	text := postgres.text(r, func(column string) string {
		value := row + "." + sqltext.Name(column)
		if slices.Contains(r.Computed, column) {
			value = sqltext.RowSQL(column).Of(row)
		}
		return "(" + keyform.PostgresSQL(value) + ")"
	})
	if r.Filter == "" {
		return text
	}
	return fmt.Sprintf("case when %s then %s end", r.Filter.Of(row), text)
}

// image returns the rule's columns as one text, because some types (json) have no equality.
func image(row string, rule Rule) string {
	columns := each(rule.Columns, func(column string) string { return row + "." + sqltext.Name(column) })
	return fmt.Sprintf(`row(%s)::text collate "C"`, strings.Join(columns, ", "))
}

// body is the function's source. It finds each rule's texts first, and writes them afterwards: a
// block that catches errors costs a transaction ID only if it writes.
func (t *Table) body() string {
	var declarations, variables, onRow, onInsert, onDelete, onUpdate, writes []string
	var orTooMany strings.Builder
	isLost, foundBy := "tg_op = 'TRUNCATE'", map[string]string{}
	for _, route := range groupBy(t.Rules, Rule.route) {
		for _, alike := range groupBy(route, Rule.work) {
			rule, found := alike[0], fmt.Sprint("found", len(variables)+1)
			foundBy[rule.work()], variables, declarations = found, append(variables, found), append(declarations, found+" text[];")
			onRow, onUpdate = append(onRow, foundInRow(found, rule)), append(onUpdate, bounded(t.foundInUpdate, found, rule))
			if !t.NeedsEachKey {
				fmt.Fprintf(&orTooMany, " or cardinality(%s) = %d", found, MostTexts)
			}
			first := route[slices.IndexFunc(route, func(other Rule) bool { return other.Filter == rule.Filter })]
			if first.work() == rule.work() {
				onInsert, onDelete = append(onInsert, bounded(t.foundIn("new_rows"), found, rule)), append(onDelete, bounded(t.foundIn("old_rows"), found, rule))
			} else { // they differ only in which UPDATEs count
				same := found + " := " + foundBy[first.work()] + ";"
				onInsert, onDelete = append(onInsert, same), append(onDelete, same)
			}
		}
		for some := range slices.Chunk(route, mostListed) {
			writes = append(writes, sharedWrite(some, func(rule Rule) string { return foundBy[rule.work()] }))
		}
	}
	if slices.ContainsFunc(t.Rules, func(rule Rule) bool { return rule.Target.Lookup != nil }) {
		isLost += " or to_regclass('settle_lookups') is null"
	}
	return fmt.Sprintf(`
declare
    cause text := tg_table_name || '.' || lower(tg_op);
    is_lost boolean := %s;
    mark text;
    marks text;
%sbegin
    -- A migration must not fail the app's writes. Settle reports the gap.
    if to_regclass('settle_outbox') is null then return null; end if;
    -- The ids of a subscriber's own rows would collide with those that it is sent.
    if current_setting('session_replication_role') = 'replica' then
        if exists (select from pg_stat_subscription where pid = pg_backend_pid()) then return null; end if;
    end if;

    begin
        if is_lost then
            null;
        elsif tg_level = 'ROW' then
%s        elsif tg_op = 'INSERT' then
%s        elsif tg_op = 'DELETE' then
%s        else
%s        end if;
    exception when others then -- as when a column has gone
        is_lost := true;
    end;

    if is_lost%s then
%s        return null;
    end if;
    -- Once in a transaction is enough, since no relay sees a row before that commits. A rollback undoes the marks too.
    if tg_level = 'ROW' then
        mark := encode(substr(sha256(convert_to(row(%s, %s)::text, current_setting('server_encoding'))), 1, 16), 'hex') || ' ';
        marks := coalesce(current_setting('settle.written', true), '');
        if strpos(marks, mark) > 0 then return null; end if;
        marks := set_config('settle.written', mark || left(marks, %d * length(mark)), true);
    end if;
%s    return null;
end
`, isLost, lines(4, declarations...), lines(12, onRow...), lines(12, onInsert...), lines(12, onDelete...), lines(12, onUpdate...),
		orTooMany.String(), lines(8, postgres.insertAll(t.Aggregates(), "cause", "")...),
		postgres.literal(t.function()+shortHash(strings.Join(writes, ""))), strings.Join(variables, ", "), mostMarks, lines(4, writes...))
}

// foundInRow relies on the row that an INSERT or a DELETE lacks reading as NULL, unless an expression could make something of that.
func foundInRow(found string, rule Rule) string {
	before, after := rule.textIn("old"), rule.textIn("new")
	if rule.Filter != "" || rule.Computed != nil || rule.Tested > 0 {
		before, after = "case when tg_op <> 'INSERT' then "+before+" end", "case when tg_op <> 'DELETE' then "+after+" end"
	}
	assignment := fmt.Sprintf("%s := array[%s, nullif(%s, %[2]s)];", found, before, after)
	if rule.AnyUpdate {
		return assignment
	}
	return fmt.Sprintf("if tg_op <> 'UPDATE' or %s <> %s then %s end if;", image("old", rule), image("new", rule), assignment)
}

// A finder returns the statement that puts a rule's texts in the variable found.
type finder func(found string, rule Rule) string

func bounded(find finder, found string, rule Rule) string {
	statement := find(found, rule)
	if rule.Tested > 0 {
		lookup := *rule.Target.Lookup
		lookup.Args = lookup.Args[:len(lookup.Args)-rule.Tested]
		rule.Target.Lookup, rule.Tested = &lookup, 0
		statement += fmt.Sprintf(" if cardinality(%s) > %d then %s end if;", found, mostTested, find(found, rule))
	}
	if rule.Filter != "" { // so that nothing is left to write
		statement += fmt.Sprintf(" if %s = '{null}' then %[1]s := null; end if;", found)
	}
	return statement
}

func (t *Table) limit() string {
	if t.NeedsEachKey {
		return "all"
	}
	return strconv.Itoa(MostTexts)
}

func (t *Table) foundIn(rows string) finder {
	return func(found string, rule Rule) string {
		return fmt.Sprintf("%s := array(select distinct %s from %s as r limit %s);", found, rule.textIn("r"), rows, t.limit())
	}
}

// foundInUpdate pairs old rows with new ones by their place: two that are alike have the same hash,
// and cancel out. A join would be planned once, perhaps for one row, and then take for ever on many.
func (t *Table) foundInUpdate(found string, rule Rule) string {
	text := rule.textIn("r")
	switch {
	case rule.AnyUpdate:
		return fmt.Sprintf("%s := array(select %s from old_rows as r union select %[2]s from new_rows as r limit %s);", found, text, t.limit())
	case len(rule.Columns) == 0:
		return "null;"
	}
	side := fmt.Sprintf("select %s, hashtextextended(%s, row_number() over ())", text, image("r", rule))
	return fmt.Sprintf("%s := array(select c.filled from (%s from old_rows as r union all %[2]s from new_rows as r) as c (filled, hash) "+
		"group by c.filled having bit_xor(c.hash) <> 0 limit %s);", found, side, t.limit())
}
