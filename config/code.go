package config

import (
	"strings"
	"time"

	"go.yaml.in/yaml/v3"

	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/database/sqltext"
)

// defaultCodeAudit is how often a key of followed code is checked. Only an audit can find what the code reads past its recorder.
const defaultCodeAudit = time.Minute

// readCode reads the fields that an endpoint and a Go handler have in common. It returns nil if nothing is followed.
func readCode(follows, accept node) *Code {
	if !follows.given() {
		if accept.given() {
			accept.faultf("has no effect without follow")
		}
		return nil
	}
	if _, isName := follows.r.databases[follows.text()]; !isName && strings.EqualFold(follows.text(), "true") {
		follows.faultf("takes the name of the database that the code reads, as in follow: main")
		return nil
	}
	code := &Code{Database: readDatabaseName(follows), Accept: list(accept, node.nonEmpty)}
	switch db := follows.r.databases[code.Database]; {
	case db.dialect() == "":
	case db.dialect() != database.Postgres:
		follows.faultf("needs PostgreSQL; on this database, list the triggers under outbox")
	case !db.AllTables && db.Tables == nil:
		follows.faultf("needs to know which tables to watch; give databases.%s a url and tables: all, or a list of them", db.Name)
	}
	return code
}

func readGoCode(n node, a *Aggregate) {
	o := n.object()
	defer o.close()
	a.Code = readCode(o.field("follow").required(), o.field("accept"))
	a.Revision = revision([]string{"code"})
}

// readTables reads "all", or a list.
func readTables(n node, db *Database) {
	if !n.is(yaml.SequenceNode) {
		db.AllTables = strings.EqualFold(n.text(), "all")
		if n.given() && !db.AllTables {
			n.faultf("must be all, or a list of tables such as [%.40s]", n.written())
		}
		return
	}
	db.Tables = list(n, func(n node) string {
		if _, _, err := sqltext.SplitTable(n.text()); err != nil {
			n.faultf("%v", err)
		}
		return n.text()
	})
}
