package outbox_test

import (
	"context"
	"database/sql"
	"fmt"
	"log"

	"github.com/settle/settle/client/outbox"
	"github.com/settle/settle/internal/capture/install"
	"github.com/settle/settle/internal/database"
	_ "github.com/settle/settle/internal/database/drivers"
)

func Example() {
	ctx, db := context.Background(), exampleDatabase()

	solve := func(contest, name string) error {
		tx, err := db.BeginTx(ctx, nil)
		if err != nil {
			return err
		}
		defer tx.Rollback() //nolint:errcheck // does nothing after Commit

		if err := outbox.SQLite.Invalidate(ctx, tx, "leaderboard", contest); err != nil {
			return err
		}
		if _, err := tx.ExecContext(ctx, "insert into solves values (?, ?)", contest, name); err != nil {
			return err
		}
		return tx.Commit()
	}
	fmt.Println("committed:", solve("42", "ada") == nil)
	fmt.Println("committed:", solve("42", "ada") == nil) // a duplicate

	var waiting int
	err := db.QueryRowContext(ctx, "select count(*) from settle_outbox").Scan(&waiting)
	fmt.Println("invalidations:", waiting, err)
	// Output:
	// committed: true
	// committed: false
	// invalidations: 1 <nil>
}

// exampleDatabase has an app's table, and the one that "settle outbox sql" prints.
func exampleDatabase() *sql.DB {
	db, err := database.Open("sqlite::memory:", 1)
	if err != nil {
		log.Fatal(err)
	}
	table, err := install.TableSQL(database.SQLite)
	if err != nil {
		log.Fatal(err)
	}
	if _, err := db.Exec(table + "create table solves (contest int, name text, unique (contest, name))"); err != nil {
		log.Fatal(err)
	}
	return db.DB
}
