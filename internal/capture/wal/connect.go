package wal

import (
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/database/sqltext"
)

// silenceLimit is how long either side waits to hear of the other. Then a frozen reader's slot passes to the next.
const silenceLimit = 10 * time.Second

// connect opens a session that writes and reads cells as a trigger's function does.
func (r *Reader) connect(ctx context.Context, forReplication bool) (*pgx.Conn, error) {
	ctx, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	config, err := pgx.ParseConfig(r.DB.DSN())
	if err != nil {
		return nil, err
	}
	config.ValidateConnect = pgconn.ValidateConnectTargetSessionAttrsPrimary
	config.RuntimeParams["application_name"] = r.Name
	settings := "set client_encoding = 'UTF8'; " + strings.NewReplacer(" set ", "; set ", "\n", "; ").Replace(database.FunctionSettings())
	if forReplication {
		config.RuntimeParams["replication"], config.DefaultQueryExecMode = "database", pgx.QueryExecModeSimpleProtocol
		settings += fmt.Sprintf("; set statement_timeout = 0; set lock_timeout = 0; set wal_sender_timeout = %d", silenceLimit.Milliseconds())
	}
	conn, err := pgx.ConnectConfig(ctx, config)
	if err != nil {
		return nil, err
	}
	if _, err := conn.Exec(ctx, settings); err != nil {
		return nil, errors.Join(err, conn.Close(ctx))
	}
	return conn, nil
}

// ErrTaken means that another relay reads the log.
var ErrTaken = errors.New("another relay reads the log")

// start has the connection stream the log from where its slot stands. It makes the slot if that is missing or lost.
func (r *Reader) start(ctx context.Context, conn *pgx.Conn) error {
	var (
		publication, prefix string
		isOurs              bool
	)
	// The lock ends with the connection. Without it, two readers could each make a slot.
	err := conn.QueryRow(ctx, "select "+PublicationSQL+", prefix, pg_try_advisory_lock(hashtextextended(prefix, 0)) from (select "+slotPrefixSQL+") as s (prefix)").
		Scan(&publication, &prefix, &isOurs)
	if err != nil {
		return err
	} else if !isOurs {
		return ErrTaken
	}
	slot, err := ReadSlot(ctx, r.DB)
	if err != nil {
		return err
	}
	if slot.IsLost || slot.Name != "" && slot.Name == r.unusable {
		if err := pglogrepl.DropReplicationSlot(ctx, conn.PgConn(), slot.Name, pglogrepl.DropReplicationSlotOptions{}); err != nil {
			return err
		}
		slot.Name = ""
	}
	if slot.Name == "" {
		slot.Name = prefix + strings.ToLower(rand.Text()[:12])
		options := pglogrepl.CreateReplicationSlotOptions{Mode: pglogrepl.LogicalReplication, SnapshotAction: "NOEXPORT_SNAPSHOT"}
		if _, err := pglogrepl.CreateReplicationSlot(ctx, conn.PgConn(), slot.Name, "pgoutput", options); err != nil {
			return fmt.Errorf("making a replication slot: %w", err)
		}
	}
	r.slot = slot.Name
	names := strings.ReplaceAll(sqltext.Name(publication), "'", "''")
	return pglogrepl.StartReplication(ctx, conn.PgConn(), slot.Name, 0, pglogrepl.StartReplicationOptions{
		Mode: pglogrepl.LogicalReplication, PluginArgs: []string{"proto_version '1'", "messages 'true'", "publication_names '" + names + "'"},
	})
}
