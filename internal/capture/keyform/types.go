package keyform

import (
	"fmt"
	"slices"
	"strings"

	"github.com/settle/settle/internal/database"
)

// A Type says how a column's cells become key text. Its SQL and its Text give proper
// spellings of the same value, and the same text unless its Kind is loose.
type Type struct {
	Kind Kind

	dialect database.Dialect
	names   string           // in the catalogue and in the drivers, with spaces between
	value   string           // the SQL for what is cast to text, with %s for the column; empty for the column itself
	format  func(any) string // of a cell as the driver gives it; nil for plainText
}

// types is the one table of what Settle knows of column types. The SQL is in installed
// triggers, so to change it puts those out of date.
var types = map[database.Dialect][]Type{
	database.Postgres: {
		{Kind: Exact, names: "text varchar enum"},
		{Kind: Integer, names: "int2 int4 int8"},
		{Kind: UUID, names: "uuid"},
		{Kind: Bool, names: "bool"},
		{Kind: Date, names: "date", format: dateText},
		{Kind: Decimal, names: "numeric"},
		{Kind: Time, names: "timestamptz"},
		{Kind: LocalTime, names: "timestamp"},
		{Kind: Folded, names: "citext"},
		{Kind: Folded, names: "bpchar", format: unpaddedText},
		{Kind: Address, names: "inet cidr"},
	},
	database.MySQL: {
		// Most collations ignore case, and even a binary one may ignore spaces at the end.
		{Kind: Folded, names: "char varchar tinytext text mediumtext longtext enum set"},
		{Kind: MySQLInteger, names: "tinyint smallint mediumint int bigint boolean"},
		{Kind: MySQLInteger, names: "bit", value: "%s + 0", format: bitsText},
		{Kind: UUID, names: "uuid"},
		{Kind: Date, names: "date", format: dateText},
		{Kind: Decimal, names: "decimal"},
		{Kind: LocalTime, names: "datetime"},
		{Kind: LocalTime, names: "timestamp", value: "convert_tz(%s, @@session.time_zone, '+00:00')"},
		{Kind: UUID, names: "binary(16)", value: "lower(insert(insert(insert(insert(hex(%s), 21, 0, '-'), 17, 0, '-'), 13, 0, '-'), 9, 0, '-'))", format: fixedBytesText},
		{Kind: Bytes, names: "binary", value: textOrHex, format: fixedBytesText},
		{Kind: Bytes, names: "varbinary tinyblob blob mediumblob longblob", value: textOrHex, format: bytesText},
	},
	database.SQLite: { // by sqliteName
		{Kind: Integer, names: "integer"},
		{Kind: Exact, names: "text"},
		{Kind: Exact, names: "date", format: dateText},
		{Kind: Decimal, names: "decimal"},
		{Kind: Untyped, names: "any"},
	},
}

// textOrHex writes bytes as text if they are any, since that is how binary strings are mostly used.
const textOrHex = "if(hex(%s) regexp '^([2-7][0-9A-F])*$', %[1]s, lower(hex(%[1]s)))"

// TypeOf finds a type by the name that a catalogue or a driver has for it. One that
// the table lacks has the Kind Unknown.
func TypeOf(dialect database.Dialect, name string) Type {
	name = strings.TrimPrefix(strings.ToLower(name), "unsigned ")
	if dialect == database.SQLite {
		name = sqliteName(name)
	}
	bare, _, _ := strings.Cut(strings.ReplaceAll(name, "(", " "), " ")
	var found Type
	for _, wanted := range []string{name, bare} {
		if i := slices.IndexFunc(types[dialect], func(t Type) bool { return slices.Contains(strings.Fields(t.names), wanted) }); i >= 0 {
			found = types[dialect][i]
			break
		}
	}
	found.dialect = dialect
	if strings.HasSuffix(name, " zerofill") {
		found.value = "%s + 0"
	}
	return found
}

// KindIn returns the Kind of a type in a database whose queries are compared with its triggers.
func KindIn(db *database.DB, name string) Kind {
	if db.HasOwnZone && strings.HasPrefix(strings.ToLower(name), "timestamp") {
		return Unknown // a query reads the key in that zone, and a trigger writes it in UTC
	}
	return TypeOf(db.Dialect, name).Kind
}

// sqliteName reads a declared type as SQLite does to give a column its affinity.
func sqliteName(declared string) string {
	has := func(words ...string) bool {
		return slices.ContainsFunc(words, func(word string) bool { return strings.Contains(declared, word) })
	}
	switch {
	case has("int", "bool"):
		return "integer"
	case has("char", "clob", "text", "time", "uuid"): // the last two hold text that is no number
		return "text"
	case has("blob"):
		return "blob"
	case has("date"):
		return "date"
	case has("numeric", "decimal"):
		return "decimal"
	}
	return "any"
}

// PostgresSQL is [Type.SQL] for all of PostgreSQL's types, so a script need not know them. It
// compares by bytes, since a collation may take two keys for one.
func PostgresSQL(column string) string { return column + `::text collate "C"` }

// SQL returns the expression that writes a column as key text.
func (t Type) SQL(column string) string {
	if t.value != "" {
		column = fmt.Sprintf(t.value, column)
	}
	switch t.dialect {
	case database.MySQL:
		return "cast(" + column + " as char character set utf8mb4)"
	case database.SQLite:
		return "cast(" + column + " as text)"
	default:
		return PostgresSQL(column)
	}
}

// Text writes a cell that is not NULL as key text.
func (t Type) Text(cell any) string {
	if t.format != nil {
		return t.format(cell)
	}
	return plainText(cell)
}
