package keyform_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/capture/keyform"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/testenv"
)

const uuid = "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11"

// samples has a column's type, and values of it.
var samples = map[database.Dialect][][]string{
	database.Postgres: {
		{"text", "'007 é'"}, {"varchar(9)", "'a '"}, {"int2", "-7"}, {"int4", "0"}, {"int8", "9007199254740993"}, {"uuid", "'" + uuid + "'"},
		{"bool", "true", "false"}, {"date", "'2026-03-01'", "'infinity'", "'-infinity'"}, {"numeric", "1.50", "1e30", "'NaN'", "'-Infinity'"},
		{"timestamptz", "'2026-03-01 12:00:00.25+02'", "'infinity'"}, {"timestamp", "'2026-03-01'"}, {"bpchar(4)", "'ab'"},
		{"inet", "'192.0.2.1'", "'192.0.2.1/24'", "'2001:DB8:0::1'", "'::ffff:192.0.2.1'"}, {"cidr", "'192.0.2.0/24'"},
	},
	database.MySQL: {
		{"varchar(9)", "'René'"}, {"char(4)", "'ab'"}, {"text", "'007'"}, {"enum('a', 'b c')", "'b c'"}, {"set('a', 'b')", "'a,b'"},
		{"tinyint(1)", "1"}, {"int(5) zerofill", "7"}, {"bigint unsigned", "18446744073709551615"}, {"bit(9)", "257"},
		{"date", "'2026-03-01'"}, {"decimal(5, 2)", "1.5"}, {"datetime(3)", "'2026-03-01 12:00:00.25'"}, {"timestamp null", "'2026-03-01 12:00'"},
		{"binary(16)", "unhex(replace('" + uuid + "', '-', ''))", "'sixteen letters!'"}, {"binary(4)", "'ab'", "x'00ff0102'"},
		{"varbinary(16)", "'abcd'", "'René'", "x'ff00'", "unhex(replace('" + uuid + "', '-', ''))"}, {"blob", "'x y'"},
	},
	database.SQLite: {
		{"integer", "-7"}, {"boolean", "true"}, {"varchar(9)", "'007'"}, {"date", "'2026-03-01'"}, {"decimal(5, 2)", "1.5"},
		{"double", "7", "0.1 + 0.2", "1e30"}, {"", "7", "7.5", "'seven'"},
	},
}

func TestATypesSQLAndItsFormatAgree(t *testing.T) {
	testenv.OnEachDatabase(t, func(t *testing.T, db *testenv.Database) {
		for i, sample := range samples[db.Dialect] {
			table, declared := fmt.Sprint("t", i), sample[0]
			db.MustExec(fmt.Sprintf("create table %s (k %s)", table, declared))
			byCatalogue := keyform.TypeOf(db.Dialect, declared)
			require.NotEqual(t, keyform.Unknown, byCatalogue.Kind, declared)
			for _, value := range sample[1:] {
				db.MustRun(fmt.Sprintf("delete from %s;\ninsert into %[1]s values (%s);", table, value))
				bySQL, byFormat := readBoth(t, db, "select "+byCatalogue.SQL("k")+", k from "+table)
				kind := byCatalogue.Kind
				assert.True(t, kind.IsProper(bySQL) && kind.IsProper(byFormat), "%s: %q and %q", declared, bySQL, byFormat)
				if kind.IsLoose() {
					bySQL, byFormat = kind.Normal(bySQL), kind.Normal(byFormat)
				}
				assert.Equal(t, bySQL, byFormat, "%s %s", declared, value)
			}
		}
	})
}

func readBoth(t *testing.T, db *testenv.Database, query string) (bySQL, byFormat string) {
	rows, err := db.QueryContext(t.Context(), query)
	require.NoError(t, err)
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	require.NoError(t, err)
	var cell any
	require.True(t, rows.Next())
	require.NoError(t, rows.Scan(&bySQL, &cell))
	require.NoError(t, rows.Err())
	return bySQL, keyform.TypeOf(db.Dialect, columns[1].DatabaseTypeName()).Text(cell)
}
