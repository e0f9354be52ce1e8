package handlers

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/database"
)

// A session is what a query runs on: a connection or a transaction.
type session interface {
	database.Querier
	ExecContext(ctx context.Context, query string, args ...any) (sql.Result, error)
}

// inSession calls use with a session that has the query's settings. Only a query that needs any has a transaction.
func (h *sqlHandler) inSession(ctx context.Context, filler template.Filler, use func(session) error) error {
	values, err := fillEach(h.values, filler)
	if err != nil {
		return err
	}
	conn, err := h.Connect(ctx)
	if err != nil {
		return err
	}
	defer conn.Close()
	h.learnDialect(ctx, conn)
	settings, err := h.stylesFor(ctx, conn)
	if err != nil {
		return err
	}
	for i, name := range h.settings { // last, so that they prevail
		settings = append(settings, database.Setting{Name: name, Value: values[i]})
	}
	if len(settings) == 0 {
		return use(conn)
	}

	tx, err := conn.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // does nothing after Commit
	if err := applySettings(ctx, tx, settings); err != nil {
		return fmt.Errorf("settings: %w", err)
	}
	if err := use(tx); err != nil {
		return err
	}
	// Rows that were left unread have cost the connection, and a SELECT has nothing to commit.
	if err := tx.Commit(); h.Result == None || errors.Is(err, context.DeadlineExceeded) {
		return err
	}
	return nil
}

// learnDialect leaves an error for the query itself to meet.
func (h *sqlHandler) learnDialect(ctx context.Context, conn *sql.Conn) {
	if h.dialect() != "" {
		return
	}
	if dialect, err := database.AskDialect(ctx, conn); err == nil {
		h.knownDialect.Store(&dialect)
	}
}

func (h *sqlHandler) dialect() database.Dialect {
	if known := h.knownDialect.Load(); known != nil {
		return *known
	}
	return ""
}

// stylesFor returns what must be set for values to be read right. Nothing may stay set on a connection
// that a pooler or the app shares, so there it asks each time: that is one round trip, where a transaction takes three.
func (h *sqlHandler) stylesFor(ctx context.Context, conn *sql.Conn) ([]database.Setting, error) {
	if h.dialect() != database.Postgres || h.Result == None {
		return nil, nil
	}
	if hasTransactionAnyway := len(h.settings) > 0; !hasTransactionAnyway {
		if hasStyles, err := database.HasStyles(ctx, conn); hasStyles || err != nil {
			return nil, err
		}
	}
	return slices.Clone(database.Styles), nil
}

func applySettings(ctx context.Context, tx *sql.Tx, settings []database.Setting) error {
	var (
		calls []string
		args  []any
	)
	for _, setting := range settings {
		args = append(args, setting.Name, setting.Value)
		calls = append(calls, fmt.Sprintf("pg_catalog.set_config($%d, $%d, true)", len(args)-1, len(args)))
	}
	_, err := tx.ExecContext(ctx, "select "+strings.Join(calls, ", "), args...)
	return err
}
