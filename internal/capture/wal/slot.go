// Package wal takes a PostgreSQL database's changes from its log, by logical replication, and
// gives them to the same rules that triggers carry out.
package wal

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"time"

	"github.com/jackc/pglogrepl"

	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/database"
)

const (
	// PublicationSQL is the name of the outbox's publication.
	PublicationSQL = `(select left('settle_' || nspname, 63) from pg_class c join pg_namespace n on n.oid = relnamespace
		where c.oid = to_regclass('settle_outbox'))`

	// The rest of a slot's name is random, so one that is made anew shows that changes were missed.
	slotPrefixSQL = `('settle_' || left(encode(sha256(convert_to(` + PublicationSQL + `, 'UTF8')), 'hex'), 8) || '_')`

	// SlotsSQL is a FROM clause for the outbox's slots. There is at most one.
	SlotsSQL = `(select * from pg_replication_slots where database = current_database() and starts_with(slot_name, ` + slotPrefixSQL + `)) as slot`

	// NewRulesSQL has the reader read its rules again, at the place in the log where the transaction commits.
	NewRulesSQL = `pg_logical_emit_message(true, '` + messagePrefix + `', '` + newRules + `')`

	messagePrefix, newRules = "settle", "rules"
)

// A Slot is where PostgreSQL keeps the reader's place in the log.
type Slot struct {
	Name      string // empty if there is none
	IsActive  bool
	IsLost    bool // it has fallen too far behind, and the log is gone
	Reader    string
	Confirmed pglogrepl.LSN // none while it is being made
	Lag, Held int64         // bytes of log that are unread, and that are kept for it
}

// ReadSlot needs no rights.
func ReadSlot(ctx context.Context, db database.Querier) (s Slot, err error) {
	err = db.QueryRowContext(ctx, `
		select slot_name, active, wal_status is not distinct from 'lost',
			coalesce((select application_name from pg_stat_get_activity(active_pid) where active), ''), coalesce(confirmed_flush_lsn, '0/0')::text,
			coalesce(pg_current_wal_lsn() - confirmed_flush_lsn, 0)::bigint, coalesce(pg_current_wal_lsn() - restart_lsn, 0)::bigint
		from `+SlotsSQL+` order by 1 limit 1`).Scan(&s.Name, &s.IsActive, &s.IsLost, &s.Reader, &s.Confirmed, &s.Lag, &s.Held)
	if errors.Is(err, sql.ErrNoRows) {
		return Slot{}, nil
	}
	return s, err
}

// DropIdleSlot keeps a slot that cannot be read from filling the disk, if the role may.
func DropIdleSlot(ctx context.Context, db *database.DB) {
	_, _ = db.ExecContext(ctx, "select pg_drop_replication_slot(slot_name) from "+SlotsSQL+" where not active")
}

// The reader gets only what is on disk. So unless all is, a message pushes the rest there. It must not wait for a standby.
const endSQL = `select (case when pg_current_wal_insert_lsn() <= pg_current_wal_flush_lsn() then pg_current_wal_flush_lsn()
	else pg_logical_emit_message(true, '` + messagePrefix + `', left(set_config('synchronous_commit', 'local', true), 0)) end)::text`

// CatchUp returns the slot's name, once a reader of this name has sent on all that had committed.
//
// A lookup can miss a key because of a later commit, whose own change then carries that key.
// So while the log grows, it goes round once more for each step that a lookup has.
func CatchUp(ctx context.Context, db *database.DB, reader string, lookupSteps int) (name string, err error) {
	const slowestPoll = 20 * time.Millisecond
	slot, err := ReadSlot(ctx, db)
	for round := 0; round <= lookupSteps && err == nil; round++ {
		var end pglogrepl.LSN
		if err := db.QueryRowContext(ctx, endSQL).Scan(&end); err != nil {
			return "", err
		}
		hasPassed := func() bool { return slot.Reader == reader && slot.Confirmed >= end }
		if hasPassed() {
			break
		}
		err = wake.Until(ctx, slowestPoll, func() (isDone bool, err error) {
			slot, err = ReadSlot(ctx, db)
			return hasPassed(), err
		})
	}
	if err != nil {
		return "", fmt.Errorf("waiting for the log: %w", err)
	}
	return slot.Name, nil
}
