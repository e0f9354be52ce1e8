package config

import (
	"maps"
	"regexp"
	"strconv"
	"strings"

	"go.yaml.in/yaml/v3"

	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/database/sqltext"
)

var bareVariable = regexp.MustCompile(`^\$[A-Z_][A-Z0-9_]*$`)

// readDatabase reads a URL, or a mapping that holds one.
func readDatabase(n node) Database {
	db, url, replica, changes := Database{Name: n.name}, n, node{}, node{}
	if n.is(yaml.MappingNode) {
		o := n.object()
		url = o.field("url").required()
		replica = o.field("replica")
		db.MaxConnections = positive(o.field("max_connections"), node.count)
		changes = o.field("changes")
		db.FromLog = changes.oneOf("triggers", "log") == "log"
		readTables(o.field("tables"), &db)
		o.close()
	}
	db.URL = readURL(url)
	if dialect := db.dialect(); db.FromLog && dialect != database.Postgres && dialect != "" {
		changes.faultf("only PostgreSQL's log can be read; take this out, and triggers are used")
	}
	if replica.given() {
		db.Replica = readURL(replica)
		if dialect := db.dialect(); dialect == database.SQLite || dialect != (Database{URL: db.Replica}).dialect() {
			replica.faultf("must be of the same kind as url, which is PostgreSQL or MySQL")
		}
	}
	return db
}

func readURL(n node) Secret {
	url := strings.TrimSpace(n.nonEmpty())
	if bareVariable.MatchString(n.written()) {
		n.faultf("a variable needs braces: ${%s}", n.written()[1:])
	} else if _, err := database.DialectOf(url); err != nil {
		n.faultf("%v", err)
	}
	return Secret(url)
}

// dialect is empty for a database with a fault, which has been reported.
func (db Database) dialect() database.Dialect {
	dialect, _ := database.DialectOf(string(db.URL))
	return dialect
}

// checkArgs counts what SQLite's driver does not: it ignores an argument too many.
func checkArgs(n node, databaseName, query string, args int) {
	if n.r.databases[databaseName].dialect() != database.SQLite {
		return
	}
	if _, highest := sqltext.Renumber(sqltext.SQLite.Tokens(query), strconv.Itoa); highest != args && strings.TrimSpace(query) != "" {
		n.faultf("the query takes %d args, but %d are given; its placeholders are $1, $2 and so on", highest, args)
	}
}

func readDatabaseName(n node) string {
	name := n.required().text()
	if _, known := n.r.databases[name]; !known {
		n.faultf("unknown database %.80q; %s", n.written(), didYouMean(n.r.faults, name, maps.Keys(n.r.databases), "add it under databases"))
	}
	return name
}
