package wal

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"time"

	"github.com/jackc/pglogrepl"
	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
	"golang.org/x/sync/errgroup"

	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/capture/trigger"
	"github.com/settle/settle/internal/database"
)

const (
	// linger is the least time between two batches. A lone commit does not wait for it.
	linger      = 15 * time.Millisecond
	reportEvery = time.Second
)

// A Reader turns a database's log into what its rules find. Only one reads at a time.
type Reader struct {
	DB   *database.DB
	Name string // that its sessions show
	// Rules is called once the slot is the reader's, and again at each NewRulesSQL.
	Rules func(context.Context) ([]*trigger.Table, error)
	// Send must have made what was found safe when it returns: the log is then let go. It is called with nothing found, too.
	Send func(context.Context, []Found) error

	slot, unusable string
}

// A Found is what some changed rows give the rules that share one text.
type Found struct {
	Rules []trigger.Rule
	Texts []string // keys, prefixes, tags or a lookup's arguments
	IsAll bool     // the texts are not known, or too many
	Cause string
}

// Read reads until ctx ends or something fails. It returns ErrTaken if it is not its turn.
func (r *Reader) Read(ctx context.Context) error {
	if slot, err := ReadSlot(ctx, r.DB); err != nil {
		return err
	} else if slot.IsActive {
		return ErrTaken
	}
	replication, err := r.connect(ctx, true)
	if err != nil {
		return fmt.Errorf("connecting for replication, which a pooler may not pass on: %w", err)
	}
	defer replication.Close(ctx)
	queries, err := r.connect(ctx, false)
	if err != nil {
		return err
	}
	defer queries.Close(ctx)
	if err := r.start(ctx, replication); err != nil {
		return err
	}

	s := &stream{Reader: r, conn: replication.PgConn(), batch: newBatch(queries)}
	both, ctx := errgroup.WithContext(ctx)
	both.Go(func() error { return s.read(ctx) })
	both.Go(func() error { return s.keepAlive(ctx) })
	err = both.Wait()

	// The slot began before the publication did, and can never get past that place.
	const undefinedObject = "42704"
	if refusal, isRefusal := errors.AsType[*pgconn.PgError](err); isRefusal && refusal.Code == undefinedObject {
		r.unusable = r.slot
	}
	return err
}

// A stream is one connection's time with the slot.
type stream struct {
	*Reader
	conn  *pgconn.PgConn
	batch *batch

	isInTransaction bool
	hasNewRules     bool
	received        pglogrepl.LSN // all that committed before is in the batch, or sent
	lastSent        time.Time

	writing   sync.Mutex
	confirmed pglogrepl.LSN
}

func (s *stream) read(ctx context.Context) error {
	if err := s.loadRules(ctx); err != nil {
		return err
	}
	for {
		isWaiting := s.received > s.confirmed && !s.isInTransaction
		deadline := time.Now().Add(silenceLimit)
		if isWaiting {
			deadline = s.lastSent.Add(linger)
		}
		var err error
		if isWaiting && (s.hasNewRules || time.Now().After(deadline)) || s.batch.isFull() {
			err = s.send(ctx)
		} else if err = s.receive(ctx, deadline); isWaiting && pgconn.Timeout(err) {
			// It has kept up with a busy log. To take what comes next in one piece costs less than to wake for each commit.
			err = s.send(ctx)
			wake.Sleep(ctx, time.Until(s.lastSent.Add(linger*4/5)))
		}
		if err != nil {
			return err
		}
	}
}

func (s *stream) loadRules(ctx context.Context) error {
	tables, err := s.Rules(ctx)
	s.batch.setRules(tables)
	s.hasNewRules = false
	return err
}

// receive takes one message. A deadline on the socket costs far less than a context for each.
func (s *stream) receive(ctx context.Context, deadline time.Time) error {
	if err := s.conn.Conn().SetReadDeadline(deadline); err != nil {
		return err
	}
	message, err := s.conn.ReceiveMessage(context.Background()) //nolint:contextcheck // keepAlive closes the socket
	if err != nil {
		return err
	}
	if refusal, isRefusal := message.(*pgproto3.ErrorResponse); isRefusal {
		return pgconn.ErrorResponseToPgError(refusal)
	}
	data, isData := message.(*pgproto3.CopyData)
	switch {
	case !isData || len(data.Data) == 0:
		return nil
	case data.Data[0] == pglogrepl.XLogDataByteID:
		return s.decode(ctx, data.Data[1:])
	case data.Data[0] == pglogrepl.PrimaryKeepaliveMessageByteID && !s.isInTransaction:
		alive, err := pglogrepl.ParsePrimaryKeepaliveMessage(data.Data[1:])
		s.received = max(s.received, alive.ServerWALEnd)
		return err
	}
	return nil
}

func (s *stream) decode(ctx context.Context, data []byte) error {
	record, err := pglogrepl.ParseXLogData(data)
	if err != nil {
		return err
	}
	message, err := pglogrepl.Parse(record.WALData)
	if err != nil {
		return err
	}
	switch m := message.(type) {
	case *pglogrepl.BeginMessage:
		s.isInTransaction = true
		s.batch.begin(m.Xid)
	case *pglogrepl.CommitMessage:
		s.isInTransaction, s.received = false, max(s.received, m.TransactionEndLSN)
	case *pglogrepl.LogicalDecodingMessage:
		if m.Prefix == messagePrefix && string(m.Content) == newRules {
			s.hasNewRules = true
			s.batch.awaitTransaction()
		}
	default:
		return s.batch.add(ctx, message)
	}
	return nil
}

// send may come in the middle of a transaction, since the server sends only those that have committed.
func (s *stream) send(ctx context.Context) error {
	s.lastSent = time.Now()
	found, err := s.batch.take(ctx)
	if err == nil {
		err = s.Send(ctx, found)
	}
	if err == nil && s.hasNewRules && !s.isInTransaction {
		err = s.loadRules(ctx)
	}
	if err != nil {
		return err
	}
	s.writing.Lock()
	defer s.writing.Unlock()
	s.confirmed = s.received
	return pglogrepl.SendStandbyStatusUpdate(ctx, s.conn, pglogrepl.StandbyStatusUpdate{WALWritePosition: s.confirmed})
}

// keepAlive speaks for the reader while that waits, and has the server answer.
func (s *stream) keepAlive(ctx context.Context) (err error) {
	defer s.conn.Conn().Close()
	for err == nil && wake.Sleep(ctx, reportEvery) {
		s.writing.Lock()
		err = pglogrepl.SendStandbyStatusUpdate(ctx, s.conn, pglogrepl.StandbyStatusUpdate{WALWritePosition: s.confirmed, ReplyRequested: true})
		s.writing.Unlock()
	}
	return err
}
