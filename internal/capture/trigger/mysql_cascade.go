package trigger

import (
	"cmp"
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/database/sqltext"
)

// MySQL fires no trigger for the rows that a foreign key changes. So the table at which a
// cascade starts gets a trigger that finds them first.

type foreignKey struct {
	name, child, parent string
	onDelete, onUpdate  string
	columns, references []string
}

const cascade = "CASCADE"

func changesChild(action string) bool { return action == cascade || strings.HasPrefix(action, "SET ") }

func readForeignKeys(ctx context.Context, db *database.DB) (keys []*foreignKey, err error) {
	type row struct {
		foreignKey
		column, reference string
	}
	fields := func(r *row) []any {
		return []any{&r.name, &r.child, &r.parent, &r.onDelete, &r.onUpdate, &r.column, &r.reference}
	}
	rows, err := database.Collect(ctx, db, fields, `
		select r.constraint_name, r.table_name, if(r.unique_constraint_schema = database(), r.referenced_table_name, ''),
			r.delete_rule, r.update_rule, k.column_name, k.referenced_column_name
		from information_schema.referential_constraints r join information_schema.key_column_usage k
			on k.table_name = r.table_name and k.constraint_name = r.constraint_name
		where r.constraint_schema = database() and k.table_schema = database() and k.referenced_table_name is not null
		order by r.table_name, r.constraint_name, k.ordinal_position`)
	for _, r := range rows {
		if n := len(keys); n == 0 || keys[n-1].name != r.name || keys[n-1].child != r.child {
			keys = append(keys, &r.foreignKey)
		}
		key := keys[len(keys)-1]
		key.columns, key.references = append(key.columns, r.column), append(key.references, r.reference)
	}
	return keys, err
}

// mostCascades bounds the ways to one table, which can double with each level.
const mostCascades = 64

// cascades gathers what each ancestor's triggers must do for one table.
type cascades struct {
	mysqlTable
	keys       []*foreignKey
	statements map[ancestorChange][]string
	ways       int
	isCoarse   map[*foreignKey]bool
}

type ancestorChange struct{ table, change string }

func (m mysqlTable) wantCascades(ctx context.Context, db *database.DB) (err error) {
	c := &cascades{mysqlTable: m, statements: map[ancestorChange][]string{}, isCoarse: map[*foreignKey]bool{}}
	if c.keys, err = readForeignKeys(ctx, db); err != nil {
		return err
	}
	c.followDeletes(m.table.Name, nil)
	c.followUpdates(m.table.Name, nil)
	byName := func(a, b ancestorChange) int {
		return cmp.Or(cmp.Compare(a.table, b.table), cmp.Compare(a.change, b.change))
	}
	for _, at := range slices.SortedFunc(maps.Keys(c.statements), byName) {
		if at.table == "" {
			m.addGap("a foreign key cascades into %s from another database, where Settle puts no trigger", m.table)
		} else {
			m.wantGuarded("before "+at.change, at.table, at.change, distinct(c.statements[at]))
		}
	}
	return nil
}

func (c *cascades) add(table, change string, statements ...string) {
	at := ancestorChange{table, change}
	c.statements[at] = append(c.statements[at], statements...)
}

func (c *cascades) all(change string) string {
	return strings.Join(mysql.insertAll(c.table.Aggregates(), c.cause(change), ""), " ")
}

// followDeletes covers the deletes that reach a table from its parents. below leads from it down to the watched table.
func (c *cascades) followDeletes(table string, below []*foreignKey) {
	for _, key := range c.keys {
		// SET NULL changes the watched row itself, but deletes nothing on the way to it.
		if key.child != table || !changesChild(key.onDelete) || below != nil && key.onDelete != cascade {
			continue
		}
		c.ways++
		if slices.Contains(below, key) || c.ways > mostCascades {
			c.coarsen(key)
			continue
		}
		way := append([]*foreignKey{key}, below...)
		for _, rule := range c.table.Rules {
			c.add(key.parent, "delete", c.find(rule, way))
		}
		c.followDeletes(key.parent, way)
	}
}

// find writes a rule's rows for those that a way leads to. It locks them, to see what has just committed.
// INSERT ... SELECT would hold the outbox's AUTO-INC lock until the app's DELETE ends, and so cause deadlocks.
func (c *cascades) find(rule Rule, way []*foreignKey) string {
	var (
		tables, conditions []string
		parent             = "old"
	)
	for i, key := range way {
		alias := fmt.Sprint("child", i+1)
		tables = append(tables, sqltext.MySQLName(key.child)+" as "+alias)
		for j, column := range key.columns {
			conditions = append(conditions, fmt.Sprintf("%s.%s = %s.%s", alias, sqltext.MySQLName(column), parent, sqltext.MySQLName(key.references[j])))
		}
		parent = alias
	}
	text := mysql.text(rule, c.columnOf(parent))
	found := text
	if len(rule.Target.Names()) > 0 {
		found += " collate utf8mb4_bin"
	}
	into, values := mysql.insertion(rule, "settle_found", c.cause("delete"))
	return fmt.Sprintf("begin declare settle_found longtext character set utf8mb4; "+
		"declare children cursor for select distinct %s from %s where %s and %s is not null lock in share mode; "+
		"declare exit handler for not found begin end; "+
		"open children; loop fetch children into settle_found; %s values (%s); end loop; end;",
		found, strings.Join(tables, ", "), strings.Join(conditions, " and "), text, into, values)
}

// coarsen gives up on finding the rows, as in a cycle: a delete that has children there, or anywhere above, invalidates all.
func (c *cascades) coarsen(key *foreignKey) {
	if c.isCoarse[key] {
		return
	}
	c.isCoarse[key] = true
	var conditions []string
	for i, column := range key.columns {
		conditions = append(conditions, fmt.Sprintf("child.%s = old.%s", sqltext.MySQLName(column), sqltext.MySQLName(key.references[i])))
	}
	c.add(key.parent, "delete", fmt.Sprintf("if exists (select 1 from %s as child where %s lock in share mode) then %s end if;",
		sqltext.MySQLName(key.child), strings.Join(conditions, " and "), c.all("delete")))
	for _, above := range c.keys {
		if above.child == key.parent && above.onDelete == cascade {
			c.coarsen(above)
		}
	}
}

// followUpdates covers the changes of a referenced column, which are too rare to be worth finding the rows.
func (c *cascades) followUpdates(table string, below []*foreignKey) {
	for _, key := range c.keys {
		changesReference := below == nil || slices.ContainsFunc(key.columns, func(column string) bool { return slices.Contains(below[0].references, column) })
		if key.child != table || !changesReference || slices.Contains(below, key) {
			continue
		}
		if below != nil && changesChild(key.onDelete) && key.onDelete != cascade {
			c.coarsen(key)
		}
		if changesChild(key.onUpdate) {
			c.add(key.parent, "update", fmt.Sprintf("if %s then %s end if;", strings.Join(each(key.references, differs), " or "), c.all("update")))
			c.followUpdates(key.parent, append([]*foreignKey{key}, below...))
		}
	}
}
