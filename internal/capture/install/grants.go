package install

import (
	"context"
	"fmt"
	"strings"

	"github.com/settle/settle/internal/capture/trigger"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/database/sqltext"
)

// withExcess returns a WITH clause of actor, object and excess. It takes SQL for the OIDs of the relay's roles.
func withExcess(relays string) string {
	excess := strings.Replace(script("postgres_excess"), "{relays}", relays, 1)
	return fmt.Sprintf("with actor as (\n%s), object as (\n%s), excess as (\n%s)", script("postgres_actors"), script("postgres_objects"), excess)
}

// grantsBlock returns the PL/pgSQL that leaves Settle's objects to the roles that need them. The relay's role may be unknown.
func grantsBlock(relayRole string) string {
	with := strings.ReplaceAll(withExcess("relays"), "\n", "\n            ")
	return strings.NewReplacer("{relay}", sqltext.Text(relayRole), "{with}", with).Replace(script("postgres_grants"))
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
	const ourRoles = "array(select oid from pg_roles where rolname in (session_user, current_user))"
	roles, err := database.Column[string](ctx, in.db, withExcess(ourRoles)+" select distinct role from excess order by 1")
	if len(roles) > 0 {
		f.Warnings = append(f.Warnings, fmt.Sprintf("Settle's tables or functions are open to %s, which could lose changes or read past row security; %s",
			strings.Join(roles, ", "), trigger.Remedy))
	}
	return err
}
