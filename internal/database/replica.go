package database

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/settle/settle/internal/base/flight"
	"github.com/settle/settle/internal/base/wake"
)

// A Replica lets a query run on a read replica, but only once that has all that the primary had committed.
type Replica struct {
	primary, replica *DB
	reading          flight.Next[position]
}

// A position is a place in the primary's log, with the query that says whether a replica has reached it.
type position struct {
	text    string
	reached string
}

// NewReplica returns a Replica. It does not connect yet.
func NewReplica(primary, replica *DB) *Replica { return &Replica{primary: primary, replica: replica} }

// Connect returns a connection whose next snapshot has every commit from before the call. It
// asks on that very connection, since a name may stand for several replicas.
func (r *Replica) Connect(ctx context.Context) (*sql.Conn, error) {
	at, err := r.reading.Do(ctx, func(ctx context.Context, _ int) (position, error) { return r.readPosition(ctx) })
	if err != nil {
		return nil, fmt.Errorf("reading the primary's position: %w", explainWALError(err))
	}
	conn, err := r.replica.Conn(ctx)
	if err != nil {
		return nil, fmt.Errorf("replica: %w", err)
	}
	if err := at.await(ctx, conn); err != nil {
		return nil, errors.Join(fmt.Errorf("waiting for the replica to catch up: %w", explainWALError(err)), conn.Close())
	}
	return conn, nil
}

func (p position) await(ctx context.Context, conn *sql.Conn) error {
	const slowestPoll = 50 * time.Millisecond
	// A little early, so that the error says what was awaited.
	if deadline, ok := ctx.Deadline(); ok {
		var cancel context.CancelFunc
		ctx, cancel = context.WithDeadline(ctx, deadline.Add(-time.Until(deadline)/20))
		defer cancel()
	}
	return wake.Until(ctx, slowestPoll, func() (bool, error) {
		var isReached sql.NullBool
		err := conn.QueryRowContext(ctx, p.reached, p.text).Scan(&isReached)
		if err == nil && !isReached.Valid {
			err = errors.New("it replays no primary's log; name a physical standby, or leave replica out")
		}
		return isReached.Bool, err
	})
}

func (r *Replica) readPosition(ctx context.Context) (position, error) {
	if r.primary.Dialect == Postgres {
		return r.readWAL(ctx)
	}
	isMariaDB, err := r.primary.IsMariaDB(ctx)
	if err != nil {
		return position{}, err
	}
	query, at := "select @@global.gtid_executed, @@global.gtid_mode = 'ON'", position{reached: "select gtid_subset(?, @@global.gtid_executed)"}
	if isMariaDB {
		query, at = "select @@global.gtid_binlog_pos, @@global.log_bin", position{reached: "select master_gtid_wait(?, 0) = 0"}
	}
	var hasGTIDs bool
	if err := r.primary.QueryRowContext(ctx, query).Scan(&at.text, &hasGTIDs); err != nil || hasGTIDs {
		return at, err
	}
	return at, errors.New("it keeps no GTIDs; turn on log_bin, and on MySQL gtid_mode")
}

// readWAL commits a message first, which flushes all before it. The flushed position alone misses
// asynchronous commits, and an idle replica may never reach the inserted one.
func (r *Replica) readWAL(ctx context.Context) (position, error) {
	at := position{reached: "select case when pg_is_in_recovery() then pg_last_wal_replay_lsn() >= $1::text::pg_lsn end"}
	_, err := r.primary.ExecContext(ctx, "select set_config('synchronous_commit', 'local', true), pg_logical_emit_message(true, 'settle', '')")
	if err == nil {
		err = r.primary.QueryRowContext(ctx, "select pg_current_wal_flush_lsn()::text").Scan(&at.text)
	}
	return at, err
}

// explainWALError names the cause when a server, such as Aurora, does not let Settle follow its log.
func explainWALError(err error) error {
	const notSupported, noSuchFunction, notInThatState, notAllowed = "0A000", "42883", "55000", "42501"
	switch SQLState(err) {
	case notSupported, noSuchFunction, notInThatState:
		return fmt.Errorf("the server lacks the WAL functions that tell how far a replica has come, as Aurora does; leave replica out: %w", err)
	case notAllowed:
		return fmt.Errorf("the role may not call the WAL functions that tell how far a replica has come; grant it EXECUTE, or leave replica out: %w", err)
	}
	return err
}

// Conditions on a server of the dialect MySQL.
const (
	IsMariaDBSQL  = "version() like '%MariaDB%'"
	IsReadOnlySQL = "cast(@@global.read_only as char) not in ('0', 'OFF')"
)

// ReplicaStatusSQL has a row if a server of the dialect MySQL has been given another to follow. Not every user may ask.
const ReplicaStatusSQL = "show replica status"

// IsMariaDB tells apart the two servers of the dialect MySQL.
func (db *DB) IsMariaDB(ctx context.Context) (is bool, err error) {
	err = db.QueryRowContext(ctx, "select "+IsMariaDBSQL).Scan(&is)
	return is, err
}
