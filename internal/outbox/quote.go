package outbox

import (
	"fmt"
	"regexp"
	"strings"
)

// maxIdentifierLen is where PostgreSQL cuts a name short.
const maxIdentifierLen = 63

// tableName matches TABLE or SCHEMA.TABLE. A part that holds a dot is in double quotes.
var tableName = regexp.MustCompile(`^(?:("(?:[^"]|"")+"|[^".][^.]*)\.)?("(?:[^"]|"")+"|[^".][^.]*)$`)

// quoteTable quotes a table's name and its schema, if it has one.
func quoteTable(name string) (string, error) {
	parts := tableName.FindStringSubmatch(strings.TrimSpace(name))
	if parts == nil {
		return "", fmt.Errorf("table %q: write TABLE or SCHEMA.TABLE", name)
	}
	table, err := quoteName(parts[2])
	if err != nil || parts[1] == "" {
		return table, err
	}
	schema, err := quoteName(parts[1])
	return schema + "." + table, err
}

// quoteName quotes one identifier, which may come in double quotes already.
func quoteName(name string) (string, error) {
	if len(name) > 2 && name[0] == '"' && name[len(name)-1] == '"' {
		name = strings.ReplaceAll(name[1:len(name)-1], `""`, `"`)
	}
	if name == "" || len(name) > maxIdentifierLen || strings.ContainsRune(name, 0) {
		return "", fmt.Errorf("%q cannot be a name in PostgreSQL, where one has 1 to %d bytes", name, maxIdentifierLen)
	}
	return `"` + strings.ReplaceAll(name, `"`, `""`) + `"`, nil
}

// quoteText makes a literal that reads the same under any standard_conforming_strings.
func quoteText(text string) string {
	literal := "'" + strings.ReplaceAll(text, "'", "''") + "'"
	if strings.Contains(text, `\`) {
		return "E" + strings.ReplaceAll(literal, `\`, `\\`)
	}
	return literal
}

// quoteCode dollar-quotes code with a tag that does not occur in it.
func quoteCode(tag, code string) string {
	for strings.Contains(code, "$"+tag) {
		tag += "_"
	}
	return "$" + tag + "$" + code + "$" + tag + "$"
}
