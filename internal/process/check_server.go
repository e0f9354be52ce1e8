package process

import (
	"context"
	"errors"
	"fmt"
	"slices"
	"time"

	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/parts"
)

// A caution is something about a server that an operator should know.
type caution struct {
	query                      string // says whether it applies
	text                       string
	needsOutbox, needsTriggers bool
}

var cautions = map[database.Dialect][]caution{
	database.MySQL: {
		{
			query: "select @@log_bin and @@binlog_format = 'STATEMENT'", needsOutbox: true,
			text: "binlog_format is STATEMENT, under which the relay cannot delete rows at READ COMMITTED; set it to ROW or MIXED",
		},
		{
			query: `select @@log_bin and not @@log_bin_trust_function_creators and not exists (select 1 from information_schema.user_privileges
				where privilege_type = 'SUPER' and replace(grantee, char(39), '') = current_user())`, needsTriggers: true,
			text: "binary logging is on, so this user cannot create the triggers; run the script as one with SUPER, or set log_bin_trust_function_creators = 1",
		},
	},
	database.SQLite: {{
		query: "select journal_mode not in ('wal', 'memory') from pragma_journal_mode",
		text:  "the file is not in WAL mode, so each rebuild holds up the app's writes; run PRAGMA journal_mode = WAL on it once",
	}},
}

func (c *databaseCheck) checkServer(ctx context.Context) error {
	outbox, hasOutbox, _ := parts.OutboxSpec(c.file, c.spec.Name)
	hasTriggers := len(outbox.Tables) > 0
	for _, caution := range cautions[c.db.Dialect] {
		if caution.needsOutbox && !hasOutbox || caution.needsTriggers && !hasTriggers {
			continue
		}
		var applies bool
		if err := c.db.QueryRowContext(ctx, caution.query).Scan(&applies); err != nil {
			return err
		}
		if applies {
			c.warnf("databases.%s: %s", c.spec.Name, caution.text)
		}
	}
	if c.db.Dialect == database.MySQL {
		return c.checkMySQL(ctx, hasTriggers)
	}
	return nil
}

func (c *databaseCheck) checkMySQL(ctx context.Context, hasTriggers bool) error {
	var (
		version   string
		isMariaDB bool
	)
	if err := c.db.QueryRowContext(ctx, "select version(), "+database.IsMariaDBSQL).Scan(&version, &isMariaDB); err != nil || isMariaDB {
		return err
	}
	if _, err := database.ColumnNames(ctx, c.db, database.ReplicaStatusSQL); err != nil {
		c.warnf("databases.%s: Settle cannot tell whether url is a replica that is not read-only; grant the user REPLICATION CLIENT", c.spec.Name)
	}
	if hasTriggers {
		return checkMySQLVersion(version)
	}
	return nil
}

func checkMySQLVersion(version string) error {
	var major, minor, patch int
	_, err := fmt.Sscanf(version, "%d.%d.%d", &major, &minor, &patch)
	if err == nil && slices.Compare([]int{major, minor, patch}, []int{8, 0, 29}) < 0 {
		return fmt.Errorf("the server is MySQL %s, and the triggers' script needs 8.0.29 or later, for CREATE TRIGGER IF NOT EXISTS", version)
	}
	return nil
}

func (c *databaseCheck) checkReplica(ctx context.Context) error {
	if c.spec.Replica == "" || c.spec.Replica == c.spec.URL {
		return nil
	}
	replica, err := database.Open(string(c.spec.Replica), 1)
	if err != nil {
		return err
	}
	defer replica.Close()
	// A role that may not ask is given the benefit of the doubt.
	if c.db.Dialect == database.Postgres {
		const identity = "select system_identifier::text from pg_control_system()"
		ours, _ := database.Column[string](ctx, c.db, identity)
		its, _ := database.Column[string](ctx, replica, identity)
		if ours != nil && its != nil && ours[0] != its[0] {
			return errors.New("it is no physical standby of url")
		}
	}
	ctx, cancel := context.WithTimeout(ctx, 10*time.Second)
	defer cancel()
	conn, err := database.NewReplica(c.db, replica).Connect(ctx)
	if err != nil {
		return err
	}
	return conn.Close()
}
