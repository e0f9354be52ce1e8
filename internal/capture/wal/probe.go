package wal

import (
	"bytes"
	"context"
	"encoding/json"
	"fmt"
	"slices"
	"strings"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"

	"github.com/settle/settle/internal/capture/trigger"
	"github.com/settle/settle/internal/database/sqltext"
)

const (
	// mostRows bounds what one transaction gives a rule, so that it holds up no others. Past it, all keys are invalidated.
	mostRows = trigger.MostTexts
	// mostFiltered is how many of those keep the cells of the rule's filter, which may differ in each.
	mostFiltered = mostRows / 10
	// longestRow is of the cells that a rule's text is made of.
	longestRow = 8 << 10
)

// A relation is a table as it was at some place in the log.
type relation struct {
	*pglogrepl.RelationMessage
	probes     []*probe
	isPrepared bool
}

// prepare finds the rules of the relation and of its ancestors.
func (r *relation) prepare(ctx context.Context, conn *pgx.Conn, tables []*trigger.Table) error {
	var (
		names, typeNames []string
		types            []uint32
		modifiers        []int32
		watched          []string
	)
	for _, t := range tables {
		names = append(names, t.String())
	}
	for _, column := range r.Columns {
		types, modifiers = append(types, column.DataType), append(modifiers, column.TypeModifier)
	}
	// By the catalogue's names, since to_regclass fails on a schema that the role may not use.
	err := conn.QueryRow(ctx, `with recursive tree (id) as (select $1::oid union select inhparent from pg_inherits join tree on inhrelid = id)
		select array(select name from unnest($2::text[]) as name, tree join pg_class c on c.oid = id join pg_namespace n on n.oid = relnamespace
				where parse_ident(name) = array[nspname, relname]::text[] or parse_ident(name) = array[relname]::text[] and pg_table_is_visible(id)),
			array(select format_type(type, modifier) from unnest($3::oid[], $4::int[]) with ordinality as c (type, modifier, place) order by place)`,
		r.RelationID, names, types, modifiers).Scan(&watched, &typeNames)
	if err != nil {
		return fmt.Errorf("reading what %s is: %w", r.RelationName, err)
	}
	r.probes, r.isPrepared = nil, true
	for _, t := range tables {
		if slices.Contains(watched, t.String()) || t.Schema == r.Namespace && t.Name == r.RelationName {
			for _, rules := range t.Alike() {
				r.probes = append(r.probes, r.newProbe(rules, typeNames))
			}
		}
	}
	return nil
}

func (r *relation) placeOf(column string) int {
	return slices.IndexFunc(r.Columns, func(c *pglogrepl.RelationMessageColumn) bool { return c.Name == column })
}

// A probe gathers a relation's changed rows for rules that are alike.
type probe struct {
	table           string
	rules           []trigger.Rule
	query           string // takes rows to texts
	inputs, watched []int  // places of columns
	filtered        []int  // the inputs, and then the filter's. A row that has only the inputs passes the filter
	lacksInput      bool   // the log has no such column, as with a generated one
	anyUpdate       bool

	rows  map[string]struct{} // the inputs of each, as JSON
	isAll bool
	verb  string // of the last change

	transaction uint32
	count       int // of its rows
}

func (r *relation) newProbe(rules []trigger.Rule, typeNames []string) *probe {
	rule := rules[0]
	p := &probe{table: r.RelationName, rules: rules, anyUpdate: rule.AnyUpdate, rows: map[string]struct{}{}}
	for _, column := range rule.Columns {
		p.watched = append(p.watched, r.placeOf(column))
	}
	p.anyUpdate = p.anyUpdate || slices.Contains(p.watched, -1)

	isLacking := func(column string) bool { return r.placeOf(column) < 0 }
	inputs := rule.Inputs()
	p.lacksInput = slices.ContainsFunc(inputs, isLacking)
	if p.lacksInput {
		return p
	}
	if slices.ContainsFunc(rule.Filter.Columns(), isLacking) {
		rule.Filter = ""
	}
	more := slices.DeleteFunc(rule.Filter.Columns(), func(column string) bool { return slices.Contains(inputs, column) })
	cells := []string{fmt.Sprintf(`json_array_length(cells) < %d as "settle: unfiltered"`, len(inputs)+len(more))}
	for i, column := range slices.Concat(inputs, more) {
		p.filtered = append(p.filtered, r.placeOf(column))
		cells = append(cells, fmt.Sprintf("(cells ->> %d)::%s as %s", i, typeNames[r.placeOf(column)], sqltext.Name(column)))
	}
	p.inputs = p.filtered[:len(inputs)]
	if rule.Filter != "" {
		rule.Filter = `r."settle: unfiltered" or ` + rule.Filter
	}
	p.query = rule.PostgresQuery(fmt.Sprintf("(select %s from json_array_elements($1::text::json) as cells)", strings.Join(cells, ", ")))
	return p
}

// A change is one row's, or a TRUNCATE.
type change struct {
	verb          string
	before, after *pglogrepl.TupleData
	lacksRows     bool
}

func (p *probe) isEmpty() bool { return len(p.rows) == 0 && !p.isAll }

func (p *probe) reset() { p.rows, p.isAll = map[string]struct{}{}, false }

// add returns how many bytes more the probe holds.
func (p *probe) add(c change, transaction uint32) (size int) {
	if p.transaction != transaction {
		p.transaction, p.count = transaction, 0
	}
	// The transaction has committed whole, so one all stands for the rest of it.
	if p.count > mostRows || !c.lacksRows && !p.matters(c) {
		return 0
	}
	p.verb = c.verb
	isKnown := !c.lacksRows && !p.lacksInput
	for _, row := range []*pglogrepl.TupleData{c.before, c.after} {
		if row == nil || !isKnown {
			continue
		}
		text := cellsOf(p.filtered, row, c.before)
		if len(text) > longestRow || p.count > mostFiltered {
			text = cellsOf(p.inputs, row, c.before)
		}
		if _, isRepeat := p.rows[text]; !isRepeat {
			p.rows[text], p.count, size = struct{}{}, p.count+1, size+len(text)
		}
		isKnown = len(text) <= longestRow && p.count <= mostRows
	}
	if !isKnown {
		p.isAll, p.count = true, mostRows+1
	}
	return size
}

// matters compares cells by their text, as a trigger does.
func (p *probe) matters(c change) bool {
	if c.before == nil || c.after == nil || p.anyUpdate {
		return true
	}
	return slices.ContainsFunc(p.watched, func(place int) bool {
		before, after := c.before.Columns[place], c.after.Columns[place]
		isUntouched := after.DataType == pglogrepl.TupleDataTypeToast
		return !isUntouched && (before.DataType != after.DataType || !bytes.Equal(before.Data, after.Data))
	})
}

// cellsOf takes the old row too. A large cell that an UPDATE has left alone is only there.
func cellsOf(places []int, row, before *pglogrepl.TupleData) string {
	texts := make([]*string, len(places))
	for i, place := range places {
		cell := row.Columns[place]
		if cell.DataType == pglogrepl.TupleDataTypeToast && before != nil {
			cell = before.Columns[place]
		}
		if cell.DataType == pglogrepl.TupleDataTypeText {
			texts[i] = new(string(cell.Data))
		}
	}
	list, _ := json.Marshal(texts) //nolint:errchkjson // texts always encode
	return string(list)
}
