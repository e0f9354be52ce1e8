package daemon

import (
	"context"
	"database/sql/driver"
	"errors"
	"fmt"
	"reflect"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgtype"

	"github.com/settle/settle/internal/capture/reads"
)

// ErrUnrecorded refuses a statement that Settle would not hear of, and so could not follow.
var ErrUnrecorded = errors.New("the statement's context is not that of a followed handler; pass that one on, as with QueryContext or GORM's WithContext")

// A recorder is a tracer that adds each statement to its context's recording.
type recorder struct{ database string }

func (r recorder) TraceQueryStart(ctx context.Context, conn *pgx.Conn, query pgx.TraceQueryStartData) context.Context {
	return r.record(ctx, conn, query.SQL, query.Args)
}

func (r recorder) TraceBatchStart(ctx context.Context, conn *pgx.Conn, data pgx.TraceBatchStartData) context.Context {
	for _, query := range data.Batch.QueuedQueries {
		ctx = r.record(ctx, conn, query.SQL, query.Arguments)
	}
	return ctx
}

func (recorder) TraceQueryEnd(context.Context, *pgx.Conn, pgx.TraceQueryEndData)     {}
func (recorder) TraceBatchQuery(context.Context, *pgx.Conn, pgx.TraceBatchQueryData) {}
func (recorder) TraceBatchEnd(context.Context, *pgx.Conn, pgx.TraceBatchEndData)     {}

// renaming is where a connection keeps a statement that has changed what its names mean.
const renaming = "settle: renaming"

func (r recorder) record(ctx context.Context, conn *pgx.Conn, sql string, args []any) context.Context {
	recording, notes := reads.RecordingOf(ctx), conn.PgConn().CustomData()
	if earlier, exists := notes[renaming].(string); exists && recording != nil {
		recording.Add(reads.Read{SQL: earlier})
	} else if reads.ChangesNames(sql) {
		notes[renaming] = sql
	}
	if isUnrecorded(ctx, sql) {
		return refused{ctx}
	} else if recording != nil {
		recording.Add(r.readOf(ctx, conn, sql, args))
	}
	return ctx
}

// isUnrecorded lets housekeeping pass, since a rollback may have any context.
func isUnrecorded(ctx context.Context, sql string) bool {
	return reads.RecordingOf(ctx) == nil && !reads.IsHousekeeping(sql)
}

// readOf takes off the options that pgx lets come before the arguments.
func (r recorder) readOf(ctx context.Context, conn *pgx.Conn, sql string, args []any) reads.Read {
	for len(args) > 0 {
		switch option := args[0].(type) {
		case pgx.QueryExecMode, pgx.QueryResultFormats, pgx.QueryResultFormatsByOID:
			args = args[1:]
			continue
		case pgx.QueryRewriter:
			if rewritten, plain, err := option.RewriteQuery(ctx, conn, sql, args[1:]); err == nil {
				sql, args = rewritten, plain
			}
		}
		break
	}
	read := reads.Read{SQL: sql, Database: r.database}
	for _, arg := range args {
		read.Args = append(read.Args, argumentOf(arg))
	}
	return read
}

// argumentOf returns a value as reads.Read has it. One that pgx may send otherwise than it looks is left unknown.
func argumentOf(arg any) any {
	type unknown struct{}
	value := reflect.ValueOf(arg)
	if arg == nil || value.Kind() == reflect.Pointer && value.IsNil() {
		return nil
	}
	switch arg := arg.(type) {
	case time.Time:
		return arg.Truncate(time.Microsecond).Format(time.RFC3339Nano)
	case *time.Time:
		return argumentOf(*arg)
	case driver.Valuer:
		if plain, err := arg.Value(); err == nil && driver.IsValue(plain) {
			return argumentOf(plain)
		}
		return unknown{}
	case fmt.Stringer, pgtype.TextValuer, pgtype.Int64Valuer, []byte:
		return unknown{}
	}
	switch kind := value.Kind(); {
	case kind == reflect.Pointer:
		return argumentOf(value.Elem().Interface())
	case kind == reflect.String:
		return value.String()
	case kind == reflect.Bool:
		return value.Bool()
	case value.CanInt():
		return strconv.FormatInt(value.Int(), 10)
	case value.CanUint():
		return strconv.FormatUint(value.Uint(), 10)
	case kind == reflect.Slice && value.Type().Elem().Kind() != reflect.Uint8:
		list := make([]any, value.Len())
		for i := range list {
			list[i] = argumentOf(value.Index(i).Interface())
		}
		return list
	}
	return unknown{}
}

// refused is a context that has ended with ErrUnrecorded. A tracer has no other way to stop a statement.
type refused struct{ context.Context }

func (refused) Err() error { return ErrUnrecorded }

func (refused) Done() <-chan struct{} {
	done := make(chan struct{})
	close(done)
	return done
}
