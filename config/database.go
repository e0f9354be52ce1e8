package config

import (
	"maps"
	"regexp"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/settle/settle/internal/database"
)

var bareVariable = regexp.MustCompile(`^\$[A-Z_][A-Z0-9_]*$`)

// readDatabase reads a URL, or a mapping that holds one.
func readDatabase(n node) Database {
	db, url := Database{Name: n.name}, n
	if n.is(yaml.MappingNode) {
		o := n.object()
		url = o.field("url").required()
		db.MaxConnections = positive(o.field("max_connections"), node.count)
		o.close()
	}
	db.URL = Secret(strings.TrimSpace(url.nonEmpty()))
	if bareVariable.MatchString(url.written()) {
		url.faultf("a variable needs braces: ${%s}", url.written()[1:])
	} else if _, err := database.DialectOf(string(db.URL)); err != nil {
		url.faultf("%v", err)
	}
	return db
}

func readDatabaseName(n node) string {
	name := n.required().text()
	if _, known := n.r.databases[name]; !known {
		n.faultf("unknown database %.80q; %s", n.written(), didYouMean(n.r.faults, name, maps.Keys(n.r.databases), "add it under databases"))
	}
	return name
}
