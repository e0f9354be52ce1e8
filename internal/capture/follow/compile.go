package follow

import (
	"crypto/rand"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/capture/follow/pgtree"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/database/sqltext"
)

// The versions of PostgreSQL whose trees this package has been tested on.
const oldestVersion, newestVersion = 14, 18

// parserSettings change what a query's text means. Those of times are not taken on; see timeLiteral.
var parserSettings = []string{"transform_null_equals", "standard_conforming_strings"}

// enter takes on the settings that bear on what the query and its names mean.
func (c *catalog) enter(settings map[string]string) {
	c.row("select current_setting('server_version_num')::int / 10000, current_setting('server_encoding') = 'UTF8', "+isLittleEndianSQL,
		nil, &c.version, &c.isUTF8, &c.isLittleEndian)
	if c.version < oldestVersion {
		c.fail(fmt.Errorf("the server is PostgreSQL %d, and following a query needs %d or later", c.version, oldestVersion))
	}
	for name, text := range settings {
		if !database.DecidesNames(name) && !slices.Contains(parserSettings, strings.ToLower(name)) {
			continue
		}
		parsed, _ := template.Parse(text)
		value, err := parsed.Fill(func(string) (string, error) {
			return "", fmt.Errorf("the setting %s depends on the key, so each key could read other rows or tables", name)
		})
		c.fail(err)
		c.row("select set_config($1, $2, true)", []any{name, value}, new(string))
	}
	c.row("select oid::int8, session_user::text from pg_roles where rolname = current_user", nil, &c.role, &c.sessionRole)
}

// run runs one statement. The extended protocol, which a query takes, refuses a second.
func (c *catalog) run(statement string) error {
	_, err := database.Column[string](c.ctx, c.db, statement)
	return err
}

// compileQuery returns a query as PostgreSQL has analysed it.
func (c *catalog) compileQuery(text string, args int) *pgtree.Node {
	if c.err != nil {
		return nil
	}
	text = sqltext.Postgres.Trim(text)
	// A prepared statement outlives the transaction, so its name must not be met again.
	name := "settle_" + strings.ToLower(rand.Text())
	c.fail(c.run("prepare " + name + " as " + text))
	if c.err != nil {
		return nil
	}
	var (
		types string
		count int
	)
	c.row("select array_to_string(parameter_types, ', '), cardinality(parameter_types) from pg_prepared_statements where name = $1", []any{name}, &types, &count)
	c.fail(c.run("deallocate " + name))
	if count != args {
		c.fail(fmt.Errorf("the query takes %d args, but %d are given", count, args))
	}
	if c.err != nil {
		return nil
	}
	stored, err := c.compile("settle_query", types, text)
	if err != nil {
		c.fail(fmt.Errorf("analysing the query, for which Settle creates a temporary function: %w", err))
		return nil
	}
	c.statement = stored
	return only(pgtree.Parse(stored, c.fail))
}

// compile has PostgreSQL store a statement as the body of a temporary function, and returns that.
func (c *catalog) compile(name, parameters, statement string) (stored string, err error) {
	if err := c.run("savepoint settle_compile"); err != nil {
		return "", err
	}
	defer func() { c.fail(c.run("rollback to savepoint settle_compile")) }()
	err = c.run(fmt.Sprintf("create function pg_temp.%s(%s) returns void language sql begin atomic %s\n; end", sqltext.Name(name), parameters, statement))
	if err != nil {
		return "", err
	}
	err = c.db.QueryRowContext(c.ctx, "select prosqlbody::text from pg_proc where pronamespace = pg_my_temp_schema() and proname = $1", name).Scan(&stored)
	return stored, err
}

type function struct {
	Table
	id                     oid
	isVariadic, returnsSet bool
	isPure                 bool // compiled, and immutable, as those of an extension's type are
	isImmutable            bool // pure or built in, so that its code is not the app's
	isStrict               bool
	cost                   float64
	parts                  []oid // of an aggregate
	defaults               *pgtree.Node

	isPlainSQL, isCompiled bool
	parameters, source     string
	body                   *pgtree.Node
	isBeingRead            bool
}

func (f *function) isBuiltIn(name string) bool { return f.id < firstUserOID && f.Name == name }

func (c *catalog) function(id oid) *function {
	return cached(c.functions, id, func(f *function) {
		var stored, defaults string
		f.id = id
		// With settings or rights of its own, a function's names may mean other things than they do here.
		c.row(`select nspname, proname, provariadic <> 0, proretset, lanname in ('c', 'internal') and provolatile = 'i',
				lanname = 'sql' and proconfig is null and not prosecdef, pg_get_function_identity_arguments(p.oid), prosrc,
				coalesce(prosqlbody::text, ''), coalesce(proargdefaults::text, ''), provolatile = 'i', proisstrict, procost::float8
			from pg_proc p join pg_namespace n on n.oid = pronamespace join pg_language l on l.oid = prolang where p.oid = $1::int8::oid`,
			[]any{id}, &f.Schema, &f.Name, &f.isVariadic, &f.returnsSet, &f.isPure, &f.isPlainSQL, &f.parameters, &f.source, &stored, &defaults,
			&f.isImmutable, &f.isStrict, &f.cost)
		if id < firstUserOID {
			return
		}
		f.isImmutable = f.isPure
		c.definitions = append(c.definitions, f.source)
		f.body, f.isCompiled, f.defaults = only(c.define(stored)), stored != "", c.define(defaults)
		f.parts = collect(c, func(id *oid) []any { return []any{id} }, `select part::oid::int8
			from pg_aggregate, unnest(array[aggtransfn, aggfinalfn]) part where aggfnoid::oid = $1::int8::oid and part::oid <> 0`, id)
	})
}

// bodyOf returns the one SELECT of a function, or nil if it is anything else.
func (c *catalog) bodyOf(f *function) *pgtree.Node {
	if f.isPlainSQL && !f.isCompiled && c.err == nil {
		f.isCompiled = true
		if stored, err := c.compile(f.Name, outParameter.ReplaceAllString(f.parameters, ""), sqltext.Postgres.Trim(f.source)); err == nil {
			f.body = only(c.define(stored))
		}
	}
	if !f.isPlainSQL || f.body.Kind() != "QUERY" {
		return nil
	}
	return f.body
}

// outParameter matches those at the end of a list. One in the middle makes the function opaque.
var outParameter = regexp.MustCompile(`(^|, )OUT [^,]*(, OUT [^,]*)*$`)
