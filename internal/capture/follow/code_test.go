package follow_test

import (
	"crypto/rand"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/capture/follow"
	"github.com/settle/settle/internal/testenv"
)

func TestAStatementIsRefusedIfItsSearchPathIsNotAllOpen(t *testing.T) {
	t.Parallel()
	db, role := testenv.Postgres(t), "r"+strings.ToLower(rand.Text())
	db.MustRun(`create schema "Tenant"; create table "Tenant".m (id int); create table m (id int); create role ` + role + "; grant select on m to " + role)
	db.SetMaxOpenConns(1)
	db.MustExec("set role " + role)
	derive := func(searchPath string) []string {
		reading, err := follow.DeriveReading(t.Context(), db.DB.DB, follow.Statement{Text: "select id from m", SearchPath: searchPath})
		require.NoError(t, err)
		return reading.Refusals
	}
	require.Empty(t, derive(`"public"`))
	require.Equal(t, []string{"its search path has the schema Tenant; grant USAGE on that to Settle's role"}, derive(`"Tenant", public`))
}
