// Package sqltext quotes names and texts for SQL, and finds its way through a query's words.
package sqltext

import (
	"fmt"
	"regexp"
	"strings"
)

// maxIdentifierLen is where PostgreSQL cuts a name short.
const maxIdentifierLen = 63

// tableName matches TABLE or SCHEMA.TABLE. A part that holds a dot is in double quotes.
var tableName = regexp.MustCompile(`^(?:("(?:[^"]|"")+"|[^".][^.]*)\.)?("(?:[^"]|"")+"|[^".][^.]*)$`)

// SplitTable reads TABLE or SCHEMA.TABLE. The schema is empty if there is none.
func SplitTable(name string) (schema, table string, err error) {
	parts := tableName.FindStringSubmatch(strings.TrimSpace(name))
	if parts == nil {
		return "", "", fmt.Errorf("table %q: write TABLE or SCHEMA.TABLE", name)
	}
	if table, err = ParseName(parts[2]); err == nil && parts[1] != "" {
		schema, err = ParseName(parts[1])
	}
	return schema, table, err
}

// ParseName reads one identifier, which may come in double quotes.
func ParseName(name string) (string, error) {
	if len(name) > 2 && name[0] == '"' && name[len(name)-1] == '"' {
		name = strings.ReplaceAll(name[1:len(name)-1], `""`, `"`)
	}
	if name == "" || len(name) > maxIdentifierLen || strings.ContainsRune(name, 0) {
		return "", fmt.Errorf("%q cannot be a name, since one has 1 to %d bytes", name, maxIdentifierLen)
	}
	return name, nil
}

// Name quotes the parts of a name that are not empty, for PostgreSQL and SQLite.
func Name(parts ...string) string { return quoteParts(`"`, parts) }

// MySQLName is Name for MySQL.
func MySQLName(parts ...string) string { return quoteParts("`", parts) }

func quoteParts(mark string, parts []string) string {
	var quoted []string
	for _, part := range parts {
		if part != "" {
			quoted = append(quoted, mark+strings.ReplaceAll(part, mark, mark+mark)+mark)
		}
	}
	return strings.Join(quoted, ".")
}

// SQLiteText makes a literal in which a backslash means nothing.
func SQLiteText(text string) string { return "'" + strings.ReplaceAll(text, "'", "''") + "'" }

// MySQLText makes a literal that reads the same under any sql_mode and character set.
func MySQLText(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return r == '\\' || r < ' ' || r > '~' }) {
		return fmt.Sprintf("_utf8mb4 x'%x'", text)
	}
	return SQLiteText(text)
}

// Text makes a literal for PostgreSQL that reads the same under any standard_conforming_strings.
func Text(text string) string {
	literal := SQLiteText(text)
	if strings.Contains(text, `\`) {
		return "E" + strings.ReplaceAll(literal, `\`, `\\`)
	}
	return literal
}

// Code dollar-quotes code with a tag that does not occur in it.
func Code(tag, code string) string {
	for strings.Contains(code, "$"+tag) {
		tag += "_"
	}
	return "$" + tag + "$" + code + "$" + tag + "$"
}
