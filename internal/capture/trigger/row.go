package trigger

import (
	"fmt"
	"strings"

	"github.com/settle/settle/internal/base/template"
)

// A dialect is how one family of databases writes what all triggers need.
type dialect struct {
	literal func(string) string
	concat  func(terms []string) string
	array   string // the function that makes a JSON array
}

func joinedByBars(terms []string) string { return strings.Join(terms, " || ") }

// A textOf returns the SQL for a column of some row, as text.
type textOf func(column string) string

// filled returns the SQL for a template. A NULL column makes it NULL.
func (d dialect) filled(t template.Template, column textOf) string {
	if len(t) == 0 {
		return "''"
	}
	terms := make([]string, len(t))
	for i, part := range t {
		terms[i] = d.literal(part.Text)
		if part.Name != "" {
			terms[i] = column(part.Name)
		}
	}
	return d.concat(terms)
}

// text returns the SQL for what a row gives a rule: its key, prefix or tag, or its lookup's
// arguments. It is NULL if the row gives nothing.
func (d dialect) text(rule Rule, column textOf) string {
	lookup := rule.Target.Lookup
	if lookup == nil {
		return d.filled(rule.Target.Text(), column)
	}
	var args, given []string
	for i, arg := range lookup.Args {
		args = append(args, d.filled(arg, column))
		if isNeeded := i < len(lookup.Args)-rule.Tested; isNeeded && len(arg.Names()) > 0 {
			given = append(given, d.filled(arg, column)+" is not null")
		}
	}
	array := fmt.Sprintf(d.array, strings.Join(args, ", "))
	if given == nil {
		return array
	}
	return fmt.Sprintf("case when %s then %s end", strings.Join(given, " or "), array)
}

// insertion returns the start of the statement that writes a rule's rows, and the values of one.
func (d dialect) insertion(rule Rule, text, cause string) (into, values string) {
	return d.insertionFor(d.literal(rule.Target.Aggregate), rule, text, cause)
}

// insertionFor takes SQL for the aggregate too.
func (d dialect) insertionFor(aggregate string, rule Rule, text, cause string) (into, values string) {
	target, column := rule.Target, "event_key"
	switch {
	case target.Lookup != nil:
		return "insert into settle_lookups (aggregate, lookup, args, reason)", strings.Join([]string{aggregate, d.literal(target.Lookup.ID), text, cause}, ", ")
	case target.All:
		return d.insertionOfAll(aggregate, cause)
	case target.Prefix != nil:
		column = "event_prefix"
	case target.Tag != nil:
		column = "event_tag"
	}
	return "insert into settle_outbox (aggregate, " + column + ", reason)", strings.Join([]string{aggregate, text, cause}, ", ")
}

func (d dialect) insertionOfAll(aggregate, cause string) (into, values string) {
	if aggregate == d.literal("") { // the tag says that the name was left out on purpose
		return "insert into settle_outbox (aggregate, event_all, event_tag, reason)", "'', true, '', " + cause
	}
	return "insert into settle_outbox (aggregate, event_all, reason)", aggregate + ", true, " + cause
}

// insertAll returns the statements that invalidate all keys of the aggregates, if a condition holds.
func (d dialect) insertAll(aggregates []string, cause, condition string) (statements []string) {
	for _, aggregate := range aggregates {
		into, values := d.insertionOfAll(d.literal(aggregate), cause)
		if condition == "" {
			statements = append(statements, fmt.Sprintf("%s values (%s);", into, values))
		} else {
			statements = append(statements, fmt.Sprintf("%s select %s from (select 1) as once where %s;", into, values, condition))
		}
	}
	return statements
}

// reasonInstalled is that of the rows that an installation writes. Under other triggers, or none, changes may have been missed.
const reasonInstalled = "'triggers changed'"

// lines indents statements, and ends each with a line break.
func lines(indent int, statements ...string) string {
	var text strings.Builder
	for _, statement := range statements {
		text.WriteString(strings.Repeat(" ", indent) + statement + "\n")
	}
	return text.String()
}

func each(names []string, write func(string) string) []string {
	written := make([]string, len(names))
	for i, name := range names {
		written[i] = write(name)
	}
	return written
}
