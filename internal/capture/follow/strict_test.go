package follow

import (
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/capture/follow/pgtree"
	"github.com/settle/settle/internal/capture/keyform"
	"github.com/settle/settle/internal/testenv"
)

// A stored query is one whose tree a test may alter, as another version of PostgreSQL might.
type storedQuery struct {
	*catalog
	tree string
}

func store(t *testing.T, query string) storedQuery {
	db := testenv.Postgres(t)
	db.MustExec("create table c (id int, name text); create table i (id int, c int, total int)")
	tx, err := db.BeginTx(t.Context(), nil)
	require.NoError(t, err)
	t.Cleanup(func() { _ = tx.Rollback() })
	c := newCatalog(t.Context(), tx)
	c.enter(nil)
	tree, err := c.compile("q", "int", query)
	require.NoError(t, err)
	return storedQuery{c, tree}
}

func (q storedQuery) rules(tree string) ([]Rule, error) {
	q.err = nil
	a := newAnalysis(q.catalog, Query{Args: []string{"{key}"}})
	a.readStatement(only(pgtree.Parse(tree, q.fail)), keyLayout{})
	d := Derivation{Compared: map[string][]keyform.Kind{}}
	d.addRules(a.query, a.scans, keyLayout{})
	return d.Rules, q.err
}

func TestAFieldThatIsMissingNeverNarrowsARule(t *testing.T) {
	t.Parallel()
	q := store(t, `with top as (select c, rank() over (order by total) r from i limit 3), other as (select distinct on (id) id, c from i)
		select name, r, (select sum(total) from i where c = c.id group by id) from c left join top on top.c = c.id and c.id = $1
		full join other on other.c = $1 where c.id not in (select c from i union select 1) or c.id = any (array[$1])`)
	needed, err := q.rules(q.tree)
	require.NoError(t, err)
	require.NotEmpty(t, needed)

	refused := 0
	for _, field := range slices.Compact(slices.Sorted(slices.Values(regexp.MustCompile(` :\w+ `).FindAllString(q.tree, -1)))) {
		rules, err := q.rules(strings.ReplaceAll(q.tree, field, " :renamed "))
		if err != nil {
			refused++
			continue
		}
		for _, rule := range needed {
			require.True(t, slices.ContainsFunc(rules, func(r Rule) bool { return r.Covers(rule) }), "without%s%v is not covered", field, rule)
		}
	}
	require.Positive(t, refused)
}

func TestAnUnknownKindOfFromItemIsRefused(t *testing.T) {
	t.Parallel()
	q := store(t, "select name from c join i on i.c = c.id where c.id = $1")
	for known, unknown := range map[string]string{"{JOINEXPR": "{GRAPHEXPR", ":rtekind 0": ":rtekind 42", ":rtindex 2": ":rtindex 9", ":varlevelsup 0": ":varlevelsup 5"} {
		_, err := q.rules(strings.ReplaceAll(q.tree, known, unknown))
		require.ErrorContains(t, err, "Settle does not know", unknown)
	}
}

func TestAnUntestedVersionWidensOrIsRefused(t *testing.T) {
	t.Parallel()
	db := testenv.Postgres(t)
	db.SetMaxOpenConns(1)
	db.MustExec(`create table c (id int, name text); set search_path = public, pg_catalog;
		create function current_setting(text) returns text language sql as $$ select pg_catalog.current_setting('test.version') $$`)
	q := Query{Text: "select name from c where id = $1", Args: []string{"{key}"}}

	db.MustExec("set test.version = 990000")
	d, err := Derive(t.Context(), db.DB.DB, q)
	require.NoError(t, err)
	require.Equal(t, All, d.Rules[0].Reach)
	require.True(t, d.Rules[0].AnyUpdate)
	require.Contains(t, d.Warnings[0], "on 99")

	db.MustExec("set test.version = 130009")
	_, err = Derive(t.Context(), db.DB.DB, q)
	require.ErrorContains(t, err, "needs 14 or later")
}
