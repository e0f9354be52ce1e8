package trigger

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"strings"

	"github.com/settle/settle/internal/capture/keyform"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/database/sqltext"
)

var sqlite = dialect{literal: sqltext.SQLiteText, concat: joinedByBars, array: "json_array(%s)"}

func sqliteColumnOf(row string) textOf {
	anyType := keyform.TypeOf(database.SQLite, "") // all have the same SQL
	return func(column string) string { return anyType.SQL(row + "." + sqltext.Name(column)) }
}

func (p *plan) fillForSQLite(ctx context.Context, db *database.DB) error {
	if p.table.Schema != "" && p.table.Schema != "main" {
		p.addGap("the table %s is not in the URL's file, which has the outbox", p.table)
		return nil
	}
	p.script = sqliteScript
	if err := p.readSQLiteKinds(ctx, db); err != nil {
		return err
	}
	p.checkColumns(p.table)
	if len(p.Gaps) > 0 {
		return nil
	}
	conflict, err := sqliteConflict(ctx, db, p.table.Name)
	if err != nil {
		return err
	}

	if conflict.hasOthers {
		p.Warnings = append(p.Warnings, fmt.Sprintf("%s has a unique index on an expression; a row that REPLACE deletes by it goes unnoticed, unless the app sets PRAGMA recursive_triggers", p.table))
	}

	// A foreign key's action fires these as any statement does.
	name := sqltext.Name(p.table.Name)
	for _, c := range changes {
		var changed, replaced []string
		for _, rule := range p.table.Rules {
			cause := sqlite.literal(p.table.Name + "." + c.name)
			changed, replaced = append(changed, sqliteWrite(rule, c, cause)), append(replaced, conflict.write(rule, c, name, cause))
		}
		p.want("after "+c.name, p.table.Name, name, lines(4, changed...))
		if c.name != "delete" && conflict.conditions != nil {
			p.want("before "+c.name, p.table.Name, name, lines(4, replaced...))
		}
	}
	// Only the whole schema's version shows a trigger that was dropped and made again, so any DDL voids.
	return p.readInstalled(ctx, db, `select name, tbl_name, schema_version from sqlite_master, pragma_schema_version
		where type = 'trigger' and instr(name, ?) = 1 order by 1`)
}

func (p *plan) readSQLiteKinds(ctx context.Context, db *database.DB) error {
	type column struct{ name, declared, table string }
	columns, err := database.Collect(ctx, db, func(c *column) []any { return []any{&c.name, &c.declared, &c.table} }, `
		select c.name, lower(c.type), lower(t.sql) from sqlite_master t, pragma_table_xinfo(t.name) c
		where t.type = 'table' and t.name = ? collate nocase`, p.table.Name)
	p.Kinds = map[string]keyform.Kind{}
	for _, c := range columns {
		p.Kinds[c.name] = keyform.KindIn(db, c.declared)
		// SQLite does not tell a column's collation.
		hasLooseText := strings.Contains(c.table, "nocase") || strings.Contains(c.table, "rtrim")
		if hasLooseText && p.Kinds[c.name] == keyform.Exact {
			p.Kinds[c.name] = keyform.Folded
		}
	}
	foldCase(p.table, p.Kinds)
	return err
}

func sqliteDiffers(column string) string {
	return fmt.Sprintf("old.%s is not new.%[1]s collate binary", sqltext.Name(column))
}

func sqliteWrite(rule Rule, c change, cause string) string {
	texts := each(c.rows, func(row string) string {
		return "select " + sqlite.text(rule, sqliteColumnOf(row)) + " collate binary as filled"
	})
	condition := "filled is not null"
	if c.name == "update" && !rule.AnyUpdate {
		condition += " and (" + strings.Join(each(rule.Columns, sqliteDiffers), " or ") + ")"
	}
	into, values := sqlite.insertion(rule, "filled", cause)
	return fmt.Sprintf("%s select %s from (%s) where %s;", into, values, strings.Join(texts, " union "), condition)
}

// A conflict finds the rows that a REPLACE would delete, which fires no trigger.
type conflict struct {
	conditions []string // one for each unique key
	columns    []string
	hasOthers  bool // a unique index on an expression
}

func sqliteConflict(ctx context.Context, db *database.DB, table string) (c conflict, err error) {
	type part struct{ index, column, collation string }
	parts, err := database.Collect(ctx, db, func(p *part) []any { return []any{&p.index, &p.column, &p.collation} }, `
		select '', name, 'binary' from pragma_table_info(?1) where pk > 0
		union all select l.name, coalesce(i.name, ''), i.coll from pragma_index_list(?1) l, pragma_index_xinfo(l.name) i
		where l."unique" and i.key order by 1`, table)
	byIndex := map[string][]string{}
	for _, p := range parts {
		c.hasOthers = c.hasOthers || p.column == ""
		if p.column != "" {
			byIndex[p.index] = append(byIndex[p.index], fmt.Sprintf("other.%s = new.%[1]s collate %s", sqltext.Name(p.column), sqltext.Name(p.collation)))
			c.columns = append(c.columns, p.column)
		}
	}
	for _, index := range slices.Sorted(maps.Keys(byIndex)) {
		c.conditions = append(c.conditions, "("+strings.Join(byIndex[index], " and ")+")")
	}
	c.conditions, c.columns = distinct(c.conditions), distinct(c.columns)
	return c, err
}

func (c conflict) write(rule Rule, ch change, table, cause string) string {
	text := sqlite.text(rule, sqliteColumnOf("other"))
	condition := "(" + strings.Join(c.conditions, " or ") + ") and " + text + " is not null"
	if ch.name == "update" { // or it would find the row itself
		condition = "(" + strings.Join(each(c.columns, sqliteDiffers), " or ") + ") and " + condition
	}
	into, values := sqlite.insertion(rule, text, cause)
	return fmt.Sprintf("%s select %s from %s as other where %s;", into, values, table, condition)
}

func sqliteScript(p *plan) string {
	statements := []string{"savepoint settle;"}
	for _, name := range p.unwanted() {
		statements = append(statements, "drop trigger if exists "+name+";")
	}
	isChanged := fmt.Sprintf("(select count(*) from sqlite_master where name in (%s)) < %d", p.names(), len(p.wanted))
	statements = append(statements, sqlite.insertAll(p.table.Aggregates(), reasonInstalled, isChanged)...)
	for _, t := range p.wanted {
		statements = append(statements, "create trigger if not exists "+t.name+" "+t.definition+";")
	}
	return lines(0, append(statements, "release settle;")...)
}
