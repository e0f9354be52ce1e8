package outbox

import (
	"context"
	"fmt"
	"strings"

	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/sqltext"
	"github.com/settle/settle/internal/trigger"
)

// mayBeRelay holds for the tables' rights of a role that can log in, or whose rights such a role inherits.
const mayBeRelay = `kind = 'table' and grantee <> 0 and exists (select from pg_roles login
            where login.rolcanlogin and not pg_has_role(login.oid, owner, 'usage') and pg_has_role(login.oid, r.oid, 'usage'))`

// excessSQL is a query for each right to one of Settle's objects that its role does not need. It
// takes SQL for the OID of the relay's role. If that is NULL, any role that can log in may be the relay's.
func excessSQL(relay string) string {
	isRelay := "coalesce(grantee = " + relay + ", " + mayBeRelay + ")"
	return strings.Replace(strings.TrimSpace(script("postgres_excess")), "{is relay}", isRelay, 1)
}

// grantsBlock returns the PL/pgSQL that takes those rights away. The relay's role may be unknown.
func grantsBlock(relayRole string) string {
	return strings.NewReplacer("{relay}", sqltext.Text(relayRole), "{excess}", excessSQL("relay")).Replace(script("postgres_grants"))
}

// grantsSQL is grantsBlock as a statement. The other databases give new objects to nobody.
func grantsSQL(dialect database.Dialect, relayRole string) string {
	if dialect != database.Postgres {
		return ""
	}
	return "\ndo " + sqltext.Code("grants", "\n"+grantsBlock(relayRole)) + ";\n"
}

func (in *Inspector) inspectGrants(ctx context.Context, f *Findings) error {
	if in.db.Dialect != database.Postgres {
		return nil
	}
	const ourRole = "(select oid from pg_roles where rolname = session_user)"
	roles, err := database.Column[string](ctx, in.db, "select distinct role from ("+excessSQL(ourRole)+") as excess order by 1")
	if len(roles) > 0 {
		f.Warnings = append(f.Warnings, fmt.Sprintf("Settle's tables or functions are open to %s, which could lose changes or read past row security; %s",
			strings.Join(roles, ", "), trigger.Remedy))
	}
	return err
}
