package wal

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgconn"

	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/capture/trigger"
)

// mostBytes bounds the rows that a batch holds.
const mostBytes = 4 << 20

// A batch is the changes that have been read and not yet sent.
type batch struct {
	conn      *pgx.Conn
	tables    []*trigger.Table
	relations map[uint32]*relation

	transaction  uint32 // that is being read
	transactions []uint32
	touched      []*probe
	bytes        int
}

func newBatch(conn *pgx.Conn) *batch { return &batch{conn: conn, relations: map[uint32]*relation{}} }

func (b *batch) isFull() bool { return b.bytes >= mostBytes }

func (b *batch) setRules(tables []*trigger.Table) {
	b.tables = tables
	for _, r := range b.relations {
		r.isPrepared = false
	}
}

func (b *batch) begin(transaction uint32) { b.transaction = transaction }

// awaitTransaction keeps the batch until the transaction that is being read is visible.
func (b *batch) awaitTransaction() {
	if n := len(b.transactions); n == 0 || b.transactions[n-1] != b.transaction {
		b.transactions = append(b.transactions, b.transaction)
	}
}

func (b *batch) add(ctx context.Context, message pglogrepl.Message) (err error) {
	switch m := message.(type) {
	case *pglogrepl.RelationMessage:
		b.relations[m.RelationID] = &relation{RelationMessage: m}
	case *pglogrepl.InsertMessage:
		err = b.addChange(ctx, m.RelationID, change{verb: "insert", after: m.Tuple})
	case *pglogrepl.UpdateMessage:
		isWhole := m.OldTupleType == pglogrepl.UpdateMessageTupleTypeOld
		err = b.addChange(ctx, m.RelationID, change{verb: "update", before: m.OldTuple, after: m.NewTuple, lacksRows: !isWhole})
	case *pglogrepl.DeleteMessage:
		isWhole := m.OldTupleType == pglogrepl.DeleteMessageTupleTypeOld
		err = b.addChange(ctx, m.RelationID, change{verb: "delete", before: m.OldTuple, lacksRows: !isWhole})
	case *pglogrepl.TruncateMessage:
		for _, id := range m.RelationIDs {
			err = errors.Join(err, b.addChange(ctx, id, change{verb: "truncate", lacksRows: true}))
		}
	}
	return err
}

func (b *batch) addChange(ctx context.Context, relationID uint32, c change) error {
	r := b.relations[relationID]
	if r == nil {
		return fmt.Errorf("the log has a change of table %d, which it has not described", relationID)
	}
	if !r.isPrepared {
		if err := r.prepare(ctx, b.conn, b.tables); err != nil {
			return err
		}
	}
	for _, p := range r.probes {
		wasEmpty := p.isEmpty()
		b.bytes += p.add(c, b.transaction)
		if p.isEmpty() {
			continue
		}
		b.awaitTransaction()
		if wasEmpty {
			b.touched = append(b.touched, p)
		}
	}
	return nil
}

// take empties the batch, and returns what it gives the rules once a rebuild would see its changes.
func (b *batch) take(ctx context.Context) (found []Found, err error) {
	if len(b.transactions) == 0 {
		return nil, nil
	}
	isVisible, found, err := b.ask(ctx)
	if _, isRefusal := errors.AsType[*pgconn.PgError](err); isRefusal && !b.conn.IsClosed() { // as when a type has gone
		for i := range found {
			found[i].IsAll, found[i].Texts = true, nil
		}
	} else if err != nil {
		return nil, err
	}
	// A commit is in the log before it is visible, and for long if it waits for a standby.
	if !isVisible {
		const slowestPoll = 50 * time.Millisecond
		err := wake.Until(ctx, slowestPoll, func() (isVisible bool, err error) {
			err = b.conn.QueryRow(ctx, areVisibleSQL, b.transactions).Scan(&isVisible)
			return isVisible, err
		})
		if err != nil {
			return nil, err
		}
	}
	for _, p := range b.touched {
		p.reset()
	}
	b.transactions, b.touched, b.bytes = nil, nil, 0
	return found, nil
}

// The log has only the lower half of a transaction's ID. The whole is the nearest to the snapshot's that fits.
const areVisibleSQL = `select bool_and(pg_visible_in_snapshot((next + ((id - next + 2147483648) & 4294967295) - 2147483648)::text::xid8, snapshot))
	from unnest($1::bigint[]) as id, pg_current_snapshot() as snapshot, cast(pg_snapshot_xmax(snapshot)::text as bigint) as next`

// ask takes one round trip.
func (b *batch) ask(ctx context.Context) (isVisible bool, found []Found, err error) {
	ctx, cancel := context.WithTimeout(ctx, silenceLimit)
	defer cancel()
	var queries pgx.Batch
	queries.Queue(areVisibleSQL, b.transactions).QueryRow(func(row pgx.Row) error { return row.Scan(&isVisible) })
	found = make([]Found, len(b.touched))
	for i, p := range b.touched {
		found[i] = Found{Rules: p.rules, IsAll: p.isAll, Cause: p.table + "." + p.verb}
		if p.isAll {
			continue
		}
		rows := "[" + strings.Join(slices.Collect(maps.Keys(p.rows)), ",") + "]"
		queries.Queue(p.query, rows).Query(func(texts pgx.Rows) (err error) {
			found[i].Texts, err = pgx.CollectRows(texts, pgx.RowTo[string])
			return err
		})
	}
	err = b.conn.SendBatch(ctx, &queries).Close()
	return isVisible, found, err
}
