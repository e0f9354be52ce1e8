package install

import (
	"context"

	"github.com/settle/settle/internal/capture/follow"
	"github.com/settle/settle/internal/database"
)

// NoStamp is that of a database which has no quick way to tell.
const NoStamp = ""

// Each migration, and each TRUNCATE, writes or deletes a row of one of these catalogues.
// The OIDs below 16384 are PostgreSQL's own.
const postgresStamp = `with tables as (select oid, xmin, relkind, relispartition from pg_class where oid >= 16384 and relpersistence <> 't')
	select concat_ws(' ', count(*), sum(xmin::text::bigint), md5(` + follow.Surroundings + `)) from (
		select xmin from tables
		union all select xmin from pg_attribute where attnum > 0
			and attrelid = any (array(select oid from tables where relkind in ('r', 'p', 'v') and not relispartition))
		union all select xmin from pg_inherits
		union all select xmin from pg_trigger where not tgisinternal
		union all select xmin from pg_rewrite where oid >= 16384
		union all select xmin from pg_proc where oid >= 16384
		union all select xmin from pg_policy
		union all select xmin from pg_enum
	) as written`

// SchemaStamp returns a text that changes whenever the database's schema does, or what else a query's meaning rests on.
func SchemaStamp(ctx context.Context, db *database.DB) (stamp string, err error) {
	switch db.Dialect {
	case database.Postgres:
		err = db.QueryRowContext(ctx, postgresStamp).Scan(&stamp)
	case database.SQLite:
		err = db.QueryRowContext(ctx, "pragma schema_version").Scan(&stamp)
	case database.MySQL:
		stamp = NoStamp
	}
	return stamp, err
}
