package trigger

import (
	"context"
	"fmt"
	"strings"

	"github.com/settle/settle/internal/capture/keyform"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/database/sqltext"
)

var mysql = dialect{
	literal: sqltext.MySQLText, array: "json_array(%s)",
	concat: func(terms []string) string { return "concat(" + strings.Join(terms, ", ") + ")" },
}

type mysqlTable struct {
	*plan
	columns map[string]keyform.Type
	names   map[string]string // of the columns, in the catalogue's letter case
}

func (m mysqlTable) columnOf(row string) textOf {
	return func(column string) string {
		return m.columns[column].SQL(row + "." + sqltext.MySQLName(m.names[column]))
	}
}

func (p *plan) fillForMySQL(ctx context.Context, db *database.DB) error {
	var schema string
	if err := db.QueryRowContext(ctx, "select database()").Scan(&schema); err != nil {
		return fmt.Errorf("asking for the URL's database: %w", err)
	}
	if p.table.Schema != "" && p.table.Schema != schema {
		p.addGap("the table %s is not in the URL's database, which has the outbox", p.table)
		return nil
	}
	type column struct{ name, typeName string }
	columns, err := database.Collect(ctx, db, func(c *column) []any { return []any{&c.name, &c.typeName} },
		"select column_name, column_type from information_schema.columns where table_schema = database() and table_name = ?", p.table.Name)
	if err != nil {
		return err
	}
	m := mysqlTable{p, map[string]keyform.Type{}, map[string]string{}}
	p.Kinds, p.script = map[string]keyform.Kind{}, mysqlScript
	for _, c := range columns {
		m.columns[c.name], p.Kinds[c.name] = keyform.TypeOf(db.Dialect, c.typeName), keyform.KindIn(db, c.typeName)
		m.names[c.name] = c.name
	}
	foldCase(p.table, m.columns)
	foldCase(p.table, m.names)
	foldCase(p.table, p.Kinds)
	p.checkColumns(p.table)
	if len(p.Gaps) > 0 {
		return nil
	}

	for _, c := range changes {
		var statements []string
		for _, rule := range p.table.Rules {
			statements = append(statements, m.write(rule, c)...)
		}
		m.wantGuarded("after "+c.name, p.table.Name, c.name, statements)
	}
	if err := m.wantCascades(ctx, db); err != nil {
		return err
	}
	p.readMySQLSchemaHash(ctx, db, schema)
	return p.readInstalled(ctx, db, `select trigger_name, event_object_table, coalesce(cast(created as char), '') from information_schema.triggers
		where trigger_schema = database() and locate(?, trigger_name) = 1 order by 1`)
}

func (m mysqlTable) cause(change string) string { return mysql.literal(m.table.Name + "." + change) }

// differs compares by bytes, since a collation may take a change for none.
func differs(column string) string {
	return fmt.Sprintf("not (cast(old.%s as binary) <=> cast(new.%[1]s as binary))", sqltext.MySQLName(column))
}

func (m mysqlTable) write(rule Rule, c change) (statements []string) {
	for i, row := range c.rows {
		text := mysql.text(rule, m.columnOf(row))
		conditions := []string{text + " is not null"}
		if i > 0 {
			conditions = append(conditions, fmt.Sprintf("not (cast(%s as binary) <=> cast(%s as binary))", text, mysql.text(rule, m.columnOf(c.rows[0]))))
		}
		if c.name == "update" && !rule.AnyUpdate {
			conditions = append(conditions, "("+strings.Join(each(rule.Columns, differs), " or ")+")")
		}
		into, values := mysql.insertion(rule, text, m.cause(c.name))
		statements = append(statements, fmt.Sprintf("if %s then %s values (%s); end if;", strings.Join(conditions, " and "), into, values))
	}
	return statements
}

// wantGuarded keeps a migration from failing the app's writes. It does not catch every
// error: to swallow a deadlock would let the app go on in a transaction that was rolled back.
func (m mysqlTable) wantGuarded(when, on, change string, statements []string) {
	const noColumn, noTable, notText = "1054", "1146", "1267, 1300, 1366, 1977, 3854"
	m.want(when, on, sqltext.MySQLName(on), lines(4, "declare continue handler for "+noTable+" begin end;", "begin")+
		lines(8, "declare exit handler for "+strings.Join([]string{noColumn, noTable, notText}, ", ")+" begin")+
		lines(12, mysql.insertAll(m.table.Aggregates(), m.cause(change), "")...)+lines(8, "end;")+
		lines(8, statements...)+lines(4, "end;"))
}

// readMySQLSchemaHash notes InnoDB's IDs of the table, which TRUNCATE and a dropped partition change.
func (p *plan) readMySQLSchemaHash(ctx context.Context, db *database.DB, schema string) {
	// InnoDB has the names of its files, in which my-app is my@002dapp. MariaDB can write
	// a name so. MySQL cannot, but has the plain name for a table's own tablespace.
	const asFile = "cast(convert(? using filename) as binary)"
	var ids []string
	for _, query := range []string{
		"select table_id from information_schema.innodb_tables where substring_index(name, '#', 1) = concat(?, '/', ?) order by 1",
		"select space from information_schema.innodb_tablespaces where substring_index(name, '#p#', 1) = concat(?, '/', ?) order by 1",
		"select table_id from information_schema.innodb_sys_tables where substring_index(name, '#', 1) = concat(" + asFile + ", '/', " + asFile + ") order by 1",
	} {
		if ids == nil {
			ids, _ = database.Column[string](ctx, db, query, schema, p.table.Name)
		}
	}
	p.SchemaHash = strings.Join(ids, " ")
	if ids == nil {
		p.BlindSpot = fmt.Sprintf("a TRUNCATE of %s would go unnoticed, since it fires no trigger; use InnoDB, and grant PROCESS so that Settle can see it", p.table)
	}
}

func mysqlScript(p *plan) string {
	statements := []string{fmt.Sprintf("set @settle_changed = (select count(*) from information_schema.triggers where trigger_schema = database() and trigger_name in (%s)) < %d;",
		p.names(), len(p.wanted))}
	var late []string
	for _, name := range p.unwanted() {
		// One that has gone along with a renamed table holds the name that the new table needs.
		if drop := "drop trigger if exists " + name + ";"; strings.Contains(p.names(), name) {
			statements = append(statements, drop, "set @settle_changed = true;")
		} else {
			late = append(late, drop)
		}
	}
	statements = append(statements, "delimiter //")
	for _, t := range p.wanted {
		statements = append(statements, "create trigger if not exists "+t.name+" "+t.definition+"//")
	}
	statements = append(statements, "delimiter ;")
	return lines(0, statements...) + lines(0, late...) + lines(0, mysql.insertAll(p.table.Aggregates(), reasonInstalled, "@settle_changed")...)
}
