package sqltext

import (
	"slices"
	"strconv"
	"strings"
)

// keyOutputs lists the outputs that are one of the key's columns.
func (b block) keyOutputs(key columns) (outputs []keyOutput) {
	isAfterStar := false
	for place, o := range b.outputs {
		last := len(o.expression) - 1
		switch {
		case o.expression.at(last).is("*"):
			isAfterStar = true
			for _, c := range key {
				if table := o.expression.at(last - 2).text; c.is(column{table, c.name}) {
					outputs = append(outputs, keyOutput{c.name, -1})
				}
			}
		case key.has(columnOf(o.expression)) && isAfterStar:
			outputs = append(outputs, keyOutput{o.name, -1})
		case key.has(columnOf(o.expression)):
			outputs = append(outputs, keyOutput{o.name, place})
		}
	}
	return outputs
}

// lenientAggregates are those that MySQL and SQLite allow beside a plain column, with no GROUP BY.
var lenientAggregates = strings.Fields(`count sum total avg min max median group_concat string_agg any_value bit_and bit_or bit_xor
	json_group_array json_group_object jsonb_group_array jsonb_group_object json_arrayagg json_objectagg st_collect
	std stddev stddev_pop stddev_samp var_pop var_samp variance percentile percentile_cont percentile_disc`)

// checkKeptApart finds what looks at several rows, and may take those of two keys together.
// In GROUP BY a table's column goes before an output's name, and only PostgreSQL refuses a query that is then wrong.
func (b block) checkKeptApart(key columns, isPostgres bool) error {
	namesKey := func(list []phrase, trustsNames bool) bool {
		isKeyOutput := func(item phrase) bool {
			return (trustsNames || item.at(0).isNumber()) && slices.ContainsFunc(b.keyOutputs(key), func(o keyOutput) bool { return o.isNamedBy(item) })
		}
		return b.determinesKey(list, key) || slices.ContainsFunc(list, isKeyOutput)
	}
	own := slices.Concat(b.clauses["select"], b.clauses["having"], b.clauses["window"], b.clauses["order"]).withoutSubqueries()
	isWindowOverKeys := func(ph phrase, i int) bool {
		window := ph[i].inner
		if window.at(0).is("partition") {
			list, _ := window.from(2).cut("order", "rows", "range", "groups")
			return !b.determinesKey(list.split(","), key)
		}
		isWindow := ph[i].is("(") && ph.at(i-1).is("over", "as")
		extendsAnother := window.at(0).isName() && !window.at(0).is("order", "rows", "range", "groups")
		return isWindow && !extendsAnother
	}

	switch group := b.clauses["group"]; {
	case len(group) > 0 && (!namesKey(group.split(","), isPostgres) || group.has("with")), len(group) == 0 && own.anywhere(isAggregate):
		return errGroup
	case b.distinctOn != nil && !namesKey(b.distinctOn, true):
		return errDistinctOn
	case own.anywhere(isWindowOverKeys), own.anywhere(countsRows):
		return errWindow
	}
	return nil
}

func isAggregate(ph phrase, i int) bool {
	isWindow := ph.at(i+2).is("over") || ph.at(i+2).is("filter") && ph.at(i+4).is("over")
	isScalar := ph[i].is("min", "max") && ph.at(i+1).inner.has(",")
	return ph[i].is(lenientAggregates...) && ph.at(i+1).is("(") && !isWindow && !isScalar
}

// countsRows finds what MySQL has in place of a window: @n := @n + 1, and rownum().
func countsRows(ph phrase, i int) bool {
	return ph[i].is(":=") && ph.at(i-2).is("@") || ph[i].is("rownum") && ph.at(i+1).is("(")
}

// determinesKey reports whether rows that are equal in these expressions have one key.
func (b block) determinesKey(list []phrase, key columns) bool {
	var listed columns
	for _, item := range list {
		// A cast, as of a time to its date, may make one of two keys.
		isCast := len(withoutCasts(item)) != len(item.unwrap()) || item.at(0).is("cast")
		if !isCast {
			listed = append(listed, columnOf(item))
		}
	}
	return listed.meets(key) || slices.ContainsFunc(b.outputs, func(o output) bool {
		isListed := slices.ContainsFunc(list, func(item phrase) bool { return item.String() == o.expression.String() })
		return key.has(columnOf(o.expression)) && (isListed || listed.coverColumnsOf(o.expression))
	})
}

// coverColumnsOf reports whether these are all that an expression reads, as org and id are of org || '/' || id.
func (cs columns) coverColumnsOf(expression phrase) bool {
	return len(cs) > 0 && !expression.anywhere(func(ph phrase, i int) bool {
		isColumn := ph[i].isName() && !ph.at(i+1).is("(", ".") && !ph.at(i-1).is("::")
		c := column{name: ph[i].text}
		if ph.at(i - 1).is(".") {
			c.table = ph.at(i - 2).text
		}
		return isColumn && !cs.has(c)
	})
}

// isNamedBy reports whether an item of GROUP BY or DISTINCT ON is this output's name or number.
func (o keyOutput) isNamedBy(item phrase) bool {
	return len(item) == 1 && (item[0].isName() && item[0].text == o.name || item[0].isNumber() && o.place >= 0 && item[0].text == strconv.Itoa(o.place+1))
}

func (ph phrase) withoutSubqueries() (own phrase) {
	for _, p := range ph {
		if p.isSubquery() {
			p.inner = nil
		}
		p.inner = p.inner.withoutSubqueries()
		own = append(own, p)
	}
	return own
}
