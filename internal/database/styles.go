package database

import (
	"context"
	"database/sql"
	"fmt"
	"strings"
)

// A Setting is one of PostgreSQL's, with a value.
type Setting struct{ Name, Value string }

// Styles are the settings that say how PostgreSQL writes a value, as Settle needs them. With others,
// a float loses digits, a date cannot be read, and one value has two texts.
var Styles = []Setting{{"datestyle", "ISO"}, {"intervalstyle", "postgres"}, {"extra_float_digits", "1"}, {"bytea_output", "hex"}}

// KeyStyles are for where one session writes a cell and another reads it. A query's
// own value keeps the currency, and the time zone, that its database has chosen.
var KeyStyles = append([]Setting{{"lc_monetary", "C"}}, Styles...)

// A StyledConn is a driver's connection whose session has the Styles for good.
type StyledConn interface{ KeepsStyles() }

// HasStyles reports whether a session writes values as it would with the Styles.
func HasStyles(ctx context.Context, session *sql.Conn) (has bool, err error) {
	err = session.Raw(func(conn any) error {
		_, has = conn.(StyledConn)
		return nil
	})
	if has || err != nil {
		return has, err
	}
	err = session.QueryRowContext(ctx, `select current_setting('datestyle') like 'ISO%' and current_setting('intervalstyle') = 'postgres'
		and current_setting('extra_float_digits')::int > 0 and current_setting('bytea_output') = 'hex'`).Scan(&has)
	return has, err
}

// Assignments joins the settings, each written by format from its name and its value.
func Assignments(settings []Setting, format, separator string) string {
	texts := make([]string, len(settings))
	for i, s := range settings {
		texts[i] = fmt.Sprintf(format, s.Name, s.Value)
	}
	return strings.Join(texts, separator)
}

// FunctionSettings returns the clauses with which an installed function has the same keys in every session.
func FunctionSettings() string {
	return "set timezone = 'UTC' set jit = off\n" + Assignments(KeyStyles, "set %s = '%s'", " ")
}
