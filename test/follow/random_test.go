package follow_test

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"strconv"
	"strings"
)

// Every table and every subquery has the columns a, b and c, with values from 1 to domain, or NULL.
const domain, tables = 6, 5

// A generator makes schemas, queries and changes from a seed.
type generator struct {
	*rand.Rand
	schema strings.Builder // grows with the views and functions that queries need
	names  int
}

func newGenerator(seed uint64) *generator {
	g := &generator{Rand: rand.New(rand.NewPCG(seed, 0))}
	for i := range tables {
		name, columns := fmt.Sprint("t", i), fmt.Sprintf("(a int, b %s, c int, unread int)", g.pick("int", "bigint", "smallint"))
		switch g.IntN(5) {
		case 0:
			fmt.Fprintf(&g.schema, `create table %s %s partition by range (a); create table %[1]s_low partition of %[1]s for values from (1) to (4);
				create table %[1]s_rest partition of %[1]s default;`, name, columns)
		case 1:
			fmt.Fprintf(&g.schema, "create table %s %s; create table %[1]s_child () inherits (%[1]s); insert into %[1]s_child values %[3]s;", name, columns, g.rows(3))
		default:
			fmt.Fprintf(&g.schema, "create table %s %s;", name, columns)
		}
		fmt.Fprintf(&g.schema, "insert into %s values %s;\n", name, g.rows(6))
	}
	return g
}

func (g *generator) pick(choices ...string) string { return choices[g.IntN(len(choices))] }
func (g *generator) column() string                { return g.pick("a", "b", "c") }
func (g *generator) table() string                 { return fmt.Sprint("t", g.IntN(tables)) }

func (g *generator) value() string {
	if g.IntN(10) == 0 {
		return "null"
	}
	return strconv.Itoa(1 + g.IntN(domain))
}

func (g *generator) rows(n int) string {
	rows := make([]string, n)
	for i := range rows {
		rows[i] = fmt.Sprintf("(%s, %s, %s, 0)", g.value(), g.value(), g.value())
	}
	return strings.Join(rows, ", ")
}

// choices are ways to choose a key's rows, in the notation of forms.
var choices = []string{
	"? = $1::int", "? = $1::int", "? = $1::int and F", "? = $1::int or F", "E = $1::int", "? >= $1::int", "E between $1::int and $1::int + 1 and F",
	"? = $1::int and ? <= $2::int", "? = $2::int and (? > $1::int or F)", "? = $1::int and coalesce(?, 3) < $2::int", "? = $1::int and ($2::int = 2 or ? = $2::int)",
}

func (g *generator) query() string {
	return fmt.Sprintf("select a, b, c from (%s) x where %s order by 1, 2, 3", g.relation(1+g.IntN(3), true), g.fill(g.pick(choices...), "x.", 0, true))
}

// expressions and filters are over one row. Those that divide raise an error for a -9, which no commit leaves behind.
var (
	expressions = []string{"? + 1", "coalesce(?, 2)", "abs(? - 3)", "? + ?", "60 / (? + 9)", "(?::text || '')::int", "(? * 1.0)::int"}
	filters     = []string{
		"? > 2", "? <> 3", "? < ?", "? in (1, 2, 4)", "? not in (1, 2)", "not ? = 2", "E > 2", "60 / (? + 9) < 5", "? * 0.5 >= 1.25", "?::text like '1%'",
		"? is null", "? is null", "? is not null", "? is distinct from 2", "(? > 3) is not true", "(? is null or ? < 3)", "not (? > 2 and ? > 2)",
	}
)

// forms are ways to make a relation of others. X and Y stand for those, ? for a column, K for the key or a number,
// E for an expression and F for a filter. Those two are over x, or with a y before them over y.
var forms = []string{
	"select x.? a, y.? b, y.? c from (X) x join (Y) y on x.? = y.?",
	"select x.? a, y.? b, x.? c from (X) x join (Y) y on x.? = y.? and x.? = y.?",
	"select x.? a, x.? b, y.? c from (X) x left join (Y) y on x.? = y.?",
	"select x.? a, y.? b, y.? c from (X) x left join (Y) y on x.? = y.? and x.? = K",
	"select x.? a, y.? b, y.? c from (X) x right join (Y) y on x.? = y.? and y.? = K",
	"select x.? a, y.? b, y.? c from (X) x full join (Y) y on x.? = y.?",
	"select a, x.b, y.c from (X) x full join (Y) y using (a)",
	"select a, y.b, x.c from (X) x left join (Y) y using (a)",
	"select x.? a, y.? b, x.? c from (X) x, (Y) y where x.? = y.? or x.? = y.?",
	"select x.? a, y.? b, x.? c from (X) x left join lateral (select * from (Y) y where y.? = x.? order by 1, 2, 3 limit 1) y on true",
	"select * from (X) x where exists (select from (Y) y where y.? = x.?)",
	"select * from (X) x where exists (select from (Y) y where y.? = x.? and y.? = K)",
	"select * from (X) x where exists (select count(*) from (Y) y where y.? = x.? and y.? = K)",
	"select * from (X) x where not exists (select from (Y) y where y.? = x.? and x.? = K)",
	"select * from (X) x where ? in (select ? from (Y) y)",
	"select * from (X) x where (?, ?) in (select ?, ? from (Y) y) or ? = K",
	"select * from (X) x where ? not in (select ? from (Y) y where ? < 3)",
	"select * from (X) x where (? in (select ? from (Y) y)) is null",
	"select * from (X) x where ? = (select min(?) from (Y) y where y.? = x.?)",
	"select * from (X) x where ? in (K, 2) or ? = K",
	"select a, b, (select count(*) from (Y) y where y.? = x.?) c from (X) x",
	"select a, max(?) b, count(*) c from (X) x group by a",
	"select a, b, count(*) c from (X) x group by rollup (a, b) having count(*) > 1",
	"select coalesce(a, 1) a, b + 1 b, count(*) c from (X) x where F group by cube (x.a, x.b)",
	"select distinct a, b, 1 c from (X) x",
	"select distinct on (a) a, b, c from (X) x order by a, b, c",
	"select a, b, rank() over (partition by ? order by ?) c from (X) x",
	"select * from (X) x order by 1, 2, 3 limit 4",
	"(X) union all (Y)", "(X) union (Y)", "(X) except (Y)", "(X) intersect all (Y)",
	"with w as materialized (X) select x.? a, y.? b, y.? c from w x join w y on x.? = y.?",
	"with recursive w as (select a::int, b::int, c::int from (X) x union select w.a, y.?::int, y.?::int from w join (Y) y on y.? = w.b) select * from w",
	"select coalesce(a, 1) a, b + 1 b, c from (X) x",
	"select E a, E b, c from (X) x", "select * from (X) x where F", "select * from (X) x where ? = K or F",
	"select x.? a, y.? b, y.? c from (X) x join (Y) y on E = yE and yF",
	"select x.? a, x.? b, y.? c from (X) x left join (Y) y on x.? = y.? and F and yF",
	"select x.? a, x.? b, y.? c from (X) x left join (Y) y on x.? = y.? where yF",
	"select x.? a, x.? b, yE c from (X) x left join (Y) y on x.? = y.?",
	"select x.? a, y.? b, y.? c from (X) x left join (Y) y on x.? = y.? where y.? is not null and F",
	"select x.? a, y.? b, y.? c from (X) x left join (Y) y on x.? = y.? and y.? = K where y.? is not null or F",
	"select x.? a, y.? b, y.? c from (X) x full join (Y) y on x.? = y.? and yF where F",
	"select * from (X) x where exists (select from (Y) y where y.? = x.? and F and yF)",
	"select * from (X) x where not exists (select from (Y) y where y.? = x.? and F and yF)",
	"select * from (X) x where E not in (select yE from (Y) y where yF)",
	"select * from (select a, b, rank() over (partition by ? order by ?) c from (X) x where F) x where F",
	"select * from (select * from (X) x where F order by 1, 2, 3 limit 3) x where F",
}

// relation returns a query with the three columns. One in a view or a function cannot have the key.
func (g *generator) relation(depth int, hasKey bool) string {
	switch g.names++; {
	case depth == 0:
		return "select a, b, c from " + g.table()
	case g.IntN(12) == 0:
		name := fmt.Sprint("v", g.names)
		body := g.relation(depth-1, false)
		fmt.Fprintf(&g.schema, "create view %s as %s;\n", name, body)
		return "select * from " + name
	case g.IntN(12) == 0: //nolint:gocritic // another draw
		name := fmt.Sprint("f", g.names)
		body := g.relation(depth-1, false)
		fmt.Fprintf(&g.schema, "create function %s(wanted bigint) returns table (a int, b int, c int) language sql stable as $$ select a::int, b::int, c::int from (%s) x where %s = wanted $$;\n", name, body, g.column())
		return fmt.Sprintf("select x.a, y.b, y.c from (%s) x, %s(x.%s) y", g.relation(depth-1, hasKey), name, g.column())
	}
	return g.fill(g.pick(forms...), "", depth, hasKey)
}

// ofY matches an expression or a filter over y.
var ofY = strings.NewReplacer("yE", "G", "yF", "H")

// fill puts row before each column.
func (g *generator) fill(form, row string, depth int, hasKey bool) string {
	var query strings.Builder
	for _, letter := range ofY.Replace(form) {
		switch {
		case letter == 'E', letter == 'G':
			query.WriteString("(" + g.fill(g.pick(expressions...), rowOf(letter, row), 0, false) + ")")
		case letter == 'F', letter == 'H':
			query.WriteString("(" + g.fill(g.pick(filters...), rowOf(letter, row), 0, false) + ")")
		case letter == 'X':
			query.WriteString(g.relation(depth-1, hasKey))
		case letter == 'Y':
			query.WriteString(g.relation(g.IntN(depth), hasKey))
		case letter == '?':
			query.WriteString(row + g.column())
		case letter == 'K' && hasKey:
			query.WriteString("$1::int")
		case letter == 'K':
			query.WriteString("3")
		default:
			query.WriteRune(letter)
		}
	}
	return query.String()
}

func rowOf(letter rune, row string) string {
	if letter == 'G' || letter == 'H' {
		return "y."
	}
	return cmp.Or(row, "x.")
}

func (g *generator) change() string {
	table, some := g.table(), fmt.Sprintf("%s = %d", g.column(), 1+g.IntN(domain))
	switch g.IntN(7) {
	case 6:
		return fmt.Sprintf("insert into %s values %s, (-9, -9, -9, 1); delete from %[1]s where unread = 1", table, g.rows(1))
	case 0, 1:
		return fmt.Sprintf("insert into %s values %s", table, g.rows(1))
	case 2:
		return fmt.Sprintf("delete from %s where %s", table, some)
	}
	return fmt.Sprintf("update %s set %s = %s where %s", table, g.column(), g.value(), some)
}
