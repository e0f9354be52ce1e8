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
func (b block) checkKeptApart(key columns) error {
	outputs := b.keyOutputs(key)
	hasKey := func(list []phrase) bool {
		return slices.ContainsFunc(list, func(item phrase) bool {
			return key.has(columnOf(item)) || slices.ContainsFunc(outputs, func(o keyOutput) bool { return o.isNamedBy(item) })
		})
	}
	own := slices.Concat(b.clauses["select"], b.clauses["having"], b.clauses["window"], b.clauses["order"]).withoutSubqueries()
	isAggregate := func(ph phrase, i int) bool {
		isWindow := ph.at(i+2).is("over") || ph.at(i+2).is("filter") && ph.at(i+4).is("over")
		return ph[i].is(lenientAggregates...) && ph.at(i+1).is("(") && !isWindow
	}
	isWindowOverKeys := func(ph phrase, i int) bool {
		window := ph[i].inner
		if window.at(0).is("partition") {
			list, _ := window.from(2).cut("order", "rows", "range", "groups")
			return !slices.ContainsFunc(list.split(","), func(item phrase) bool { return key.has(columnOf(item)) })
		}
		isWindow := ph[i].is("(") && ph.at(i-1).is("over", "as")
		extendsAnother := window.at(0).isName() && !window.at(0).is("order", "rows", "range", "groups")
		return isWindow && !extendsAnother
	}

	switch group := b.clauses["group"]; {
	case len(group) > 0 && (!hasKey(group.split(",")) || group.has("with")), len(group) == 0 && own.anywhere(isAggregate):
		return errGroup
	case b.distinctOn != nil && !hasKey(b.distinctOn):
		return errDistinctOn
	case own.anywhere(isWindowOverKeys):
		return errWindow
	case own.anywhere(func(ph phrase, i int) bool { return ph[i].is(":=", "rownum") }): // MySQL's ways to count rows
		return errWindow
	}
	return nil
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
