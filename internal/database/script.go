package database

import (
	"context"
	"strings"

	"github.com/settle/settle/internal/database/sqltext"
)

// RunScript runs statements as the database's own client would, up to the first that fails. On MySQL, each must end a line.
func (db *DB) RunScript(ctx context.Context, script string) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	statements := []string{script}
	switch db.Dialect {
	case Postgres: // which would make one transaction of them, and keep each one's locks to the end
		statements = postgresStatements(script)
	case MySQL:
		statements = mysqlStatements(script)
	case SQLite:
	}
	for _, statement := range statements {
		if _, err := conn.ExecContext(ctx, statement); err != nil {
			return err
		}
	}
	return nil
}

func postgresStatements(script string) (statements []string) {
	var statement strings.Builder
	for _, token := range sqltext.Postgres.Tokens(script) {
		statement.WriteString(token.Text)
		if token.Text == ";" {
			statements = append(statements, statement.String())
			statement.Reset()
		}
	}
	return append(statements, statement.String())
}

func mysqlStatements(script string) (statements []string) {
	statement, delimiter := "", ";"
	for line := range strings.Lines(script + "\n") {
		if next, isDirective := strings.CutPrefix(line, "delimiter "); isDirective {
			delimiter = strings.TrimSpace(next)
		} else if whole, hasEnded := strings.CutSuffix(strings.TrimSpace(statement+line), delimiter); hasEnded {
			statements, statement = append(statements, whole), ""
		} else {
			statement += line
		}
	}
	if strings.TrimSpace(statement) != "" { // the last needs no delimiter
		statements = append(statements, statement)
	}
	return statements
}
