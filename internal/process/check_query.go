package process

import (
	"context"
	"database/sql"
	"database/sql/driver"
	"errors"
	"fmt"
	"maps"
	"regexp"
	"slices"
	"strings"

	"github.com/settle/settle/config"
	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/database/sqltext"
)

// A queryCheck finds all that can be known of a query without a key, and without running it.
type queryCheck struct {
	*config.SQL
	dialect database.Dialect
	tx      *sql.Tx
}

func checkQuery(ctx context.Context, db *database.DB, q *config.SQL) error {
	conn, err := db.Conn(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	// In a transaction, so that a pooler keeps it on one session.
	tx, err := conn.BeginTx(ctx, &sql.TxOptions{ReadOnly: db.Dialect != database.MySQL})
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // it has done nothing
	c := queryCheck{q, db.Dialect, tx}
	if namesAreKnown, err := c.enterSettings(ctx); err != nil || !namesAreKnown {
		return err
	}
	if err := conn.Raw(func(raw any) error { return countArgs(ctx, raw, q) }); err != nil {
		return err
	}
	if err := c.plan(ctx); err != nil || q.Result == "none" {
		return err
	}
	return c.checkColumns(ctx)
}

// withoutKey fills a template that needs no key. {keys} is then the empty list.
func (c queryCheck) withoutKey(text config.Secret) (filled string, isKnown bool) {
	parsed, _ := template.Parse(string(text)) // config has checked it
	filled, err := parsed.Fill(func(name string) (string, error) {
		switch {
		case name != template.KeysName || c.BatchSize == 0:
			return "", errors.New("it needs a key")
		case c.dialect == database.Postgres:
			return "{}", nil
		}
		return "[]", nil
	})
	return filled, err == nil
}

// args has NULL for those that need a key.
func (c queryCheck) args() []any {
	args := make([]any, len(c.Args))
	for i, arg := range c.Args {
		if text, isKnown := c.withoutKey(arg); isKnown {
			args[i] = text
		}
	}
	return args
}

// enterSettings reports whether it is known which tables the query's names mean. Its errors
// leave out the server's words, which quote a value that may be a secret.
func (c queryCheck) enterSettings(ctx context.Context) (namesAreKnown bool, err error) {
	namesAreKnown = true
	for _, name := range slices.Sorted(maps.Keys(c.Settings)) {
		value, isKnown := c.withoutKey(c.Settings[name])
		switch {
		case isKnown:
			_, err = c.tx.ExecContext(ctx, "select set_config($1, $2, true)", name, value)
		case !strings.Contains(name, "."): // so it is not the app's own
			_, err = c.tx.ExecContext(ctx, "select current_setting($1)", name)
			namesAreKnown = namesAreKnown && !database.DecidesNames(name)
		}
		if state := database.SQLState(err); state != "" {
			return false, fmt.Errorf("settings: the server does not know %s, or refuses its value (SQLSTATE %s)", name, state)
		} else if err != nil {
			return false, err
		}
	}
	return namesAreKnown, nil
}

// countArgs needs the driver's own statement, since only that tells how many placeholders it has.
func countArgs(ctx context.Context, raw any, q *config.SQL) error {
	preparer, ok := raw.(driver.ConnPrepareContext)
	if !ok {
		return nil
	}
	stmt, err := preparer.PrepareContext(ctx, q.Query)
	if err != nil {
		return err
	}
	defer stmt.Close()
	if want := stmt.NumInput(); want >= 0 && want != len(q.Args) {
		return fmt.Errorf("the query takes %d args, but %d are given", want, len(q.Args))
	}
	return nil
}

// plan sees that the role may run the query, and that the arguments which need no key fit their placeholders.
// It passes over other errors: not every statement can be explained, nor planned with NULL.
func (c queryCheck) plan(ctx context.Context) error {
	const notAllowed, badText, badTime, timeOutOfRange = "42501", "22P02", "22007", "22008"
	if c.dialect == database.MySQL { // which has done so to prepare it
		return nil
	}
	err := c.attempt(ctx, func() error {
		_, err := c.tx.ExecContext(ctx, "explain "+c.Query, c.args()...)
		return err
	})
	switch state := database.SQLState(err); {
	case state == notAllowed, c.dialect == database.SQLite && c.Result != "none":
		return err
	case state == badText, state == badTime, state == timeOutOfRange:
		return fmt.Errorf("an argument that is the same for every key does not fit its placeholder's type; {keys} needs an array (SQLSTATE %s)", state)
	}
	return nil
}

// attempt keeps an error from ending the transaction.
func (c queryCheck) attempt(ctx context.Context, statement func() error) error {
	if _, err := c.tx.ExecContext(ctx, "savepoint attempt"); err != nil {
		return err
	}
	defer c.tx.ExecContext(ctx, "rollback to savepoint attempt") //nolint:errcheck // the next statement fails too
	return statement()
}

// twinSuffix is what SQLite adds to the second column of one name in a subquery.
var twinSuffix = regexp.MustCompile(`:\d+$`)

// checkColumns asks for none of the rows. It passes a statement that cannot be asked so, such as a CALL.
func (c queryCheck) checkColumns(ctx context.Context) error {
	query, args := c.dialect.Syntax().Trim(c.Query), c.args()
	if c.dialect == database.MySQL { // which allows no twins in a subquery
		var placeholders int
		query, placeholders = sqltext.MySQL.BeforeLimit(query)
		if query == "" {
			return nil
		}
		args = args[:min(placeholders, len(args))]
	} else {
		query = "select * from (" + query + "\n) as described"
	}
	columns, err := database.ColumnNames(ctx, c.tx, query+" limit 0", args...)
	if err != nil {
		return ctx.Err()
	}
	for i, name := range columns {
		if first := twinSuffix.ReplaceAllString(name, ""); c.dialect == database.SQLite && slices.Contains(columns, first) {
			columns[i] = first
		}
	}
	return database.Result{ByName: c.Result != "value", JSON: c.JSON, Tags: c.Tags, BatchKey: c.BatchKey}.Check(columns)
}
