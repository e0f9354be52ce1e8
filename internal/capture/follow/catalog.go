package follow

import (
	"cmp"
	"context"
	"fmt"
	"slices"
	"strings"

	"github.com/settle/settle/internal/capture/follow/pgtree"
	"github.com/settle/settle/internal/capture/keyform"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/database/sqltext"
)

type oid = int64

// firstUserOID is that of the first object that is not built in.
const firstUserOID = 16384

const textFamily, integerFamily = "text", "integer"

// A catalog reads PostgreSQL's, each object once. After an error it asks no more, and
// returns empty objects, so that its callers need to look at err only at the end.
type catalog struct {
	ctx context.Context
	db  database.Querier
	err error

	role        oid // as which the query runs
	sessionRole string
	version     int      // PostgreSQL's major one
	definitions []string // of the views, policies and functions that were read

	statement              string // the query's own tree
	isLittleEndian, isUTF8 bool   // the server is

	relations  map[oid]*relation
	types      map[oid]*sqlType
	operators  map[oid]*operator
	functions  map[oid]*function
	collations map[oid]*collation
}

func newCatalog(ctx context.Context, db database.Querier) *catalog {
	return &catalog{
		ctx: ctx, db: db, relations: map[oid]*relation{}, types: map[oid]*sqlType{},
		operators: map[oid]*operator{}, functions: map[oid]*function{}, collations: map[oid]*collation{},
	}
}

func (c *catalog) fail(err error) { c.err = cmp.Or(c.err, err) }

// row runs a query that has one row.
func (c *catalog) row(query string, args []any, into ...any) {
	if c.err == nil {
		c.fail(c.db.QueryRowContext(c.ctx, query, args...).Scan(into...))
	}
}

func collect[T any](c *catalog, fields func(*T) []any, query string, args ...any) (rows []T) {
	if c.err == nil {
		rows, c.err = database.Collect(c.ctx, c.db, fields, query, args...)
	}
	return rows
}

func cached[T any](objects map[oid]*T, id oid, load func(*T)) *T {
	if objects[id] == nil {
		objects[id] = new(T)
		load(objects[id])
	}
	return objects[id]
}

// define parses a stored query or expression, and notes it for the basis.
func (c *catalog) define(text string) *pgtree.Node {
	if text == "" {
		return nil
	}
	c.definitions = append(c.definitions, text)
	return pgtree.Parse(text, c.fail)
}

// only unwraps the lists around the one statement of a view or a function.
func only(tree *pgtree.Node) *pgtree.Node {
	for tree.Kind() == "" && len(tree.Parts()) == 1 {
		tree = tree.Parts()[0]
	}
	return tree
}

type relation struct {
	Table
	id, owner      oid
	kind           string
	hasRowSecurity bool
	isInvokers     bool // a view that runs with its caller's rights
	view           *pgtree.Node
	columns        map[int64]*column
}

type column struct {
	name      string
	baseType  *sqlType
	kind      keyform.Kind
	isVirtual bool
	typeID    oid
	number    int64
	modifier  int64
	formula   *formula // nil unless it is computed; its name is then that SQL
}

func (c *catalog) relation(id oid) *relation {
	return cached(c.relations, id, func(r *relation) {
		var view string
		r.id, r.columns = id, map[int64]*column{}
		c.row(`select nspname, relname, relkind::text, relowner::int8, relrowsecurity,
				coalesce((select option_value::bool from pg_options_to_table(reloptions) where option_name = 'security_invoker'), false),
				coalesce((select ev_action::text from pg_rewrite where ev_class = c.oid and rulename = '_RETURN' and relkind = 'v' and c.oid >= 16384), '')
			from pg_class c join pg_namespace n on n.oid = relnamespace where c.oid = $1::int8::oid`,
			[]any{id}, &r.Schema, &r.Name, &r.kind, &r.owner, &r.hasRowSecurity, &r.isInvokers, &view)
		r.view = only(c.define(view))
		fields := func(c *column) []any { return []any{&c.number, &c.name, &c.typeID, &c.modifier, &c.isVirtual} }
		for _, col := range collect(c, fields, `select attnum, attname, atttypid::int8, atttypmod, attgenerated = 'v' from pg_attribute
			where attrelid = $1::int8::oid and attnum > 0 and not attisdropped`, id) {
			col.baseType = c.sqlType(col.typeID)
			col.kind, r.columns[col.number] = col.baseType.kind, &col
		}
	})
}

// A sqlType is a type or, for a domain, the one that it is over.
type sqlType struct {
	quoted                 string
	family                 string // types of one family cast to each other with no value lost or merged
	kind                   keyform.Kind
	knownAs                string // to keyform
	isPseudo, isCollatable bool
	isEnum                 bool
	labels                 string // of an enum
	rounds                 bool   // a domain with a scale or a length does, as do arrays of one
}

func (c *catalog) sqlType(id oid) *sqlType {
	return cached(c.types, id, func(t *sqlType) {
		var (
			schema, name  string
			base, element oid
			hasModifier   bool
		)
		c.row(`select nspname, typname, `+database.TypeNameSQL("t.oid")+`, typbasetype::int8, typelem::int8, typtypmod <> -1, typtype = 'e', typtype = 'p', typcollation <> 0,
				array(select enumlabel from pg_enum where enumtypid = t.oid order by enumsortorder)::text
			from pg_type t join pg_namespace n on n.oid = typnamespace where t.oid = $1::int8::oid`,
			[]any{id}, &schema, &name, &t.knownAs, &base, &element, &hasModifier, &t.isEnum, &t.isPseudo, &t.isCollatable, &t.labels)
		if base != 0 {
			*t = *c.sqlType(base)
			t.rounds = t.rounds || hasModifier
			return
		}
		t.quoted, t.kind = sqltext.Name(schema, name), keyform.TypeOf(database.Postgres, t.knownAs).Kind
		t.rounds = element >= firstUserOID && c.sqlType(element).rounds
		t.family = t.quoted
		if !t.isEnum {
			t.family = cmp.Or(map[keyform.Kind]string{keyform.Exact: textFamily, keyform.Integer: integerFamily}[t.kind], t.quoted)
		}
	})
}

func (t *sqlType) isTime() bool {
	return t.kind == keyform.Date || t.kind == keyform.Time || t.kind == keyform.LocalTime
}

type operator struct {
	quoted      string
	isEquality  bool
	left, right *sqlType
}

func (c *catalog) operator(id oid) *operator {
	return cached(c.operators, id, func(op *operator) {
		var (
			schema, symbol string
			left, right    oid
		)
		c.row(`select nspname, oprname, oprname = '=' and (oprcanmerge or oprcanhash), oprleft::int8, oprright::int8
			from pg_operator o join pg_namespace n on n.oid = oprnamespace where o.oid = $1::int8::oid`, []any{id}, &schema, &symbol, &op.isEquality, &left, &right)
		op.quoted = "operator(" + sqltext.Name(schema) + "." + symbol + ")"
		if op.isEquality {
			op.left, op.right = c.sqlType(left), c.sqlType(right)
		}
	})
}

// isEqualityOf reports whether the operator is the equality of that family's own values.
func (op *operator) isEqualityOf(family string) bool {
	return op.isEquality && op.left.family == op.right.family && (op.left.family == family || op.left.quoted == sqltext.Name("pg_catalog", "anyenum"))
}

type collation struct {
	quoted          string
	isDeterministic bool
}

func (c *catalog) collation(id oid) *collation {
	return cached(c.collations, id, func(found *collation) {
		var schema, name string
		c.row("select nspname, collname, collisdeterministic from pg_collation c join pg_namespace n on n.oid = collnamespace where c.oid = $1::int8::oid",
			[]any{id}, &schema, &name, &found.isDeterministic)
		found.quoted = sqltext.Name(schema, name)
	})
}

type policy struct {
	isPermissive bool
	condition    *pgtree.Node
	text         string
}

// policies returns those that hold when the role reads the table, or else some role.
func (c *catalog) policies(r *relation, role oid, orAnyRole bool) []policy {
	if !r.hasRowSecurity || !orAnyRole && c.isSpared(r, role) {
		return nil
	}
	policies := collect(c, func(p *policy) []any { return []any{&p.isPermissive, &p.text} }, `
		select polpermissive, polqual::text from pg_policy
		where polrelid = $1::int8::oid and polcmd in ('r', '*') and polqual is not null
			and exists (select from unnest(polroles) granted where case when granted = 0 or $3 then true else pg_has_role($2::int8::oid, granted, 'usage') end)
		order by polname`, r.id, role, orAnyRole)
	// With no policy the role sees no row, which the basis must tell from seeing all.
	c.definitions = append(c.definitions, fmt.Sprint("row security ", r.id, role))
	for i, p := range policies {
		policies[i].condition = c.define(p.text)
		c.definitions = append(c.definitions, fmt.Sprint(r.id, p.isPermissive, p.text))
	}
	return policies
}

// isSpared reports whether a table's row security does not apply to the role.
func (c *catalog) isSpared(r *relation, role oid) (is bool) {
	c.row(`select rolsuper or rolbypassrls or pg_has_role(r.oid, relowner, 'usage') and not relforcerowsecurity
		from pg_class c, pg_roles r where c.oid = $1::int8::oid and r.oid = $2::int8::oid`, []any{r.id, role}, &is)
	return is
}

// missingIndexes returns the statement for each step that no index serves.
func (c *catalog) missingIndexes(route Route) (statements []string) {
	for _, step := range route.Steps {
		var (
			columns   []string
			isIndexed bool
		)
		for _, link := range step.On {
			var leads bool
			shown, isComputed := link.Column, slices.Contains(route.Computed, link.Column)
			if isComputed { // any index on an expression is taken to be on this one
				shown = "(" + route.plain(link.Column) + ")"
			}
			c.row(`select exists (select from pg_index left join pg_attribute on attrelid = indrelid and attnum = indkey[0]
				where indrelid = $1::text::regclass and coalesce(attname::text = $2, $3) and indisvalid and indpred is null)`,
				[]any{step.Table.Quoted(), link.Column, isComputed}, &leads)
			columns, isIndexed = append(columns, shown), isIndexed || leads
		}
		if !isIndexed {
			statements = append(statements, fmt.Sprintf("create index on %s (%s)", step.Table, strings.Join(columns, ", ")))
		}
	}
	return statements
}
