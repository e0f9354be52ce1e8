package main

import (
	"context"
	"database/sql"
	"errors"
	"log"
	"net/http"
	"time"

	"github.com/settle/settle/lockmgr"
)

const schema = "create table if not exists accounts (id text not null, created_at timestamptz not null default now())"

var errExists = errors.New("the account exists")

type service struct {
	db     *sql.DB
	locks  *lockmgr.Manager
	verify func(context.Context) error
}

// signUp lets one request for an id go first. Other ids do not wait for it.
func (s *service) signUp(ctx context.Context, id string) error {
	// Do releases the lock only once register has returned, so after its commit.
	return s.locks.Do(ctx, "signup:"+id, func(ctx context.Context, _ int64) error {
		return s.register(ctx, id)
	}, lockmgr.Wait(20*time.Second))
}

// register looks and then inserts, which alone is a race. If the lock is lost,
// ctx ends and the transaction rolls back.
func (s *service) register(ctx context.Context, id string) error {
	tx, err := s.db.BeginTx(ctx, nil)
	if err != nil {
		return err
	}
	defer tx.Rollback() //nolint:errcheck // does nothing after Commit

	var exists bool
	if err := tx.QueryRowContext(ctx, "select exists (select from accounts where id = $1)", id).Scan(&exists); err != nil {
		return err
	}
	if exists {
		return errExists
	}
	if err := s.verify(ctx); err != nil {
		return err
	}
	if _, err := tx.ExecContext(ctx, "insert into accounts (id) values ($1)", id); err != nil {
		return err
	}
	return tx.Commit()
}

func (s *service) routes() http.Handler {
	mux := http.NewServeMux()
	mux.HandleFunc("POST /accounts/{id}", func(w http.ResponseWriter, r *http.Request) {
		switch err := s.signUp(r.Context(), r.PathValue("id")); {
		case err == nil:
			w.WriteHeader(http.StatusCreated)
		case errors.Is(err, errExists):
			http.Error(w, err.Error(), http.StatusConflict)
		case errors.Is(err, lockmgr.ErrBusy):
			http.Error(w, "another sign-up with this id is under way", http.StatusTooManyRequests)
		default:
			log.Printf("sign-up failed: %q", err)
			http.Error(w, "try again later", http.StatusServiceUnavailable)
		}
	})
	return mux
}
