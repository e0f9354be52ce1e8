package wal

import (
	"context"
	"fmt"

	"github.com/settle/settle/internal/capture/trigger"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/database/sqltext"
)

// LacksSQL is an array of what the server and the session's role lack for reading the log, each with its remedy.
const LacksSQL = `array_remove(array[
	case when current_setting('wal_level') <> 'logical' then
		'wal_level is ' || current_setting('wal_level') || '; run ALTER SYSTEM SET wal_level = logical, and restart PostgreSQL' end,
	case when current_setting('max_slot_wal_keep_size') = '-1' then
		'max_slot_wal_keep_size has no limit, so a slot that nobody reads would fill the disk; run ALTER SYSTEM SET max_slot_wal_keep_size = ''4GB'', then SELECT pg_reload_conf()' end,
	case when '0' in (current_setting('max_replication_slots'), current_setting('max_wal_senders')) then
		'max_replication_slots or max_wal_senders is 0; set both to 10, and restart PostgreSQL' end,
	case when not exists (select from pg_roles where rolname = session_user and (rolsuper or rolreplication)
			or rolname = 'rds_replication' and pg_has_role(session_user, oid, 'member')) then
		format('the role %I may not read the log; run ALTER ROLE %1$I REPLICATION', session_user) end
	], null)`

// Lacks returns LacksSQL's texts.
func Lacks(ctx context.Context, db *database.DB) ([]string, error) {
	return database.Column[string](ctx, db, "select 'changes: log needs more: ' || lack from unnest("+LacksSQL+") as lack")
}

// IsPublishing reports whether the outbox has a publication that passes on every kind of change.
func IsPublishing(ctx context.Context, db *database.DB) (is bool, err error) {
	err = db.QueryRowContext(ctx, `select exists (select from pg_publication p
		where pubname = `+PublicationSQL+` and pubinsert and pubupdate and pubdelete and pubtruncate
			and coalesce(to_jsonb(p) ->> 'pubgencols', 's') = 's')`).Scan(&is)
	return is, err
}

// PublishedRoots lists, quoted, the tables that are published or have a partition that is.
func PublishedRoots(ctx context.Context, db *database.DB) ([]string, error) {
	return database.Column[string](ctx, db, `select distinct format('"%s"."%s"', replace(nspname, '"', '""'), replace(relname, '"', '""'))
		from pg_publication_rel join pg_publication p on p.oid = prpubid and pubname = `+PublicationSQL+`
		join pg_class c on c.oid in (prrelid, pg_partition_root(prrelid)) join pg_namespace n on n.oid = relnamespace`)
}

// A leaf is a table that holds rows: the watched one, or one of its descendants.
type leaf struct {
	name, schemaHash                string
	isLogged, isPublished, hasWhole bool
}

// Inspect is trigger.Inspect for a table whose changes come from the log.
func Inspect(ctx context.Context, db *database.DB, t *trigger.Table) (trigger.State, error) {
	const mostNamed = 5
	state, err := trigger.InspectColumns(ctx, db, t)
	if err != nil || len(state.Gaps) > 0 {
		return state, err
	}
	// PostgreSQL 14 has no filters of rows or columns, and so lacks those fields.
	leaves, err := database.Collect(ctx, db, func(l *leaf) []any { return []any{&l.name, &l.schemaHash, &l.isLogged, &l.isPublished, &l.hasWhole} }, `
		with recursive tree (id, links) as (
			select to_regclass($1)::oid, '' union select inhrelid, links || ' ' || i.xmin from pg_inherits i join tree on inhparent = id
		)
		select id::regclass::text, concat(id, ':', relfilenode, ':', r.oid, ':', p.xmin, links), relkind = 'r' and relpersistence = 'p',
			r.oid is not null and coalesce(to_jsonb(r) ->> 'prqual', to_jsonb(r) ->> 'prattrs') is null, relreplident = 'f'
		from tree join pg_class c on c.oid = id
		left join (pg_publication_rel r join pg_publication p on p.oid = prpubid and pubname = `+PublicationSQL+`) on prrelid = id
		where relkind <> 'p' order by id`, t.String())
	if err != nil {
		return state, err
	}
	var hashes []string
	for _, l := range leaves {
		hashes = append(hashes, l.schemaHash)
		switch {
		case len(state.Gaps)+len(state.Warnings) >= mostNamed && len(state.Gaps) > 0:
		case !l.isLogged:
			state.Gaps = append(state.Gaps, l.name+" is unlogged or foreign, so the log lacks its changes; use changes: triggers")
		case !l.isPublished:
			state.Gaps = append(state.Gaps, fmt.Sprintf("%s is not in Settle's publication; %s", l.name, trigger.Remedy))
		case !l.hasWhole && len(state.Warnings) < mostNamed:
			state.Warnings = append(state.Warnings,
				fmt.Sprintf("each UPDATE and DELETE of %s invalidates all keys, since it is not REPLICA IDENTITY FULL; %s", l.name, trigger.Remedy))
		}
	}
	state.SetSchemaHash(hashes)
	err = db.QueryRowContext(ctx, "select relkind = 'p' or relhassubclass from pg_class where oid = to_regclass($1)", t.String()).Scan(&state.HasFamily)
	if err != nil {
		return state, err
	}

	generated, err := database.Column[string](ctx, db, `select attname from pg_attribute
		where attrelid = to_regclass($1) and attgenerated <> '' and attname = any ($2::text[]) and current_setting('server_version_num')::int < 180000`,
		t.String(), t.Inputs())
	for _, column := range generated {
		state.Warnings = append(state.Warnings,
			fmt.Sprintf("each change of %s invalidates all keys, since before PostgreSQL 18 the log lacks its generated column %s", t, sqltext.Name(column)))
	}
	return state, err
}
