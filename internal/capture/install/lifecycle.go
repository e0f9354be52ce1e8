package install

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"regexp"
	"slices"
	"strings"

	"github.com/settle/settle/internal/capture/trigger"
	"github.com/settle/settle/internal/capture/wal"
	"github.com/settle/settle/internal/database"
)

// An Object is something that Settle has put in a database.
type Object struct {
	Kind, Name string
	text       string // changes with its definition
}

// ownTrigger matches the names that triggers have on MySQL and SQLite.
var ownTrigger = regexp.MustCompile(`^settle_[0-9a-f]{8}_[0-9a-f]{8}$`)

const ownTables = "('settle_outbox', 'settle_lookups', 'settle_fleet')"

// Objects lists all of them, triggers first.
func Objects(ctx context.Context, db *database.DB) ([]Object, error) {
	query := map[database.Dialect]string{
		database.SQLite: "select type, name, '' from sqlite_master where type = 'trigger' or type = 'table' and name in " + ownTables + " order by 1 desc, 2",
		database.MySQL: `select 'trigger', trigger_name, '' from information_schema.triggers where trigger_schema = database()
			union all select 'table', table_name, '' from information_schema.tables where table_schema = database() and table_name in ` + ownTables + ` order by 1 desc, 2`,
		database.Postgres: "with object as (" + script("postgres_objects") + `)
			select 'trigger', format('%s on %s', tgname, tgrelid::regclass), tgenabled::text from pg_trigger where tgfoid in (select id from object where kind = 'function')
			union all select kind, name, md5(prosrc) from object join pg_proc on oid = id where kind = 'function'
			union all select case relkind when 'v' then 'view' else kind end, name, coalesce(md5(pg_get_viewdef(id)), '')
				from object join pg_class on oid = id where kind = 'table'
			union all select 'publication', pubname, '' from pg_publication where pubname = ` + wal.PublicationSQL + `
			union all select 'published table', prrelid::regclass::text, (select relreplident::text from pg_class where oid = prrelid)
				from pg_publication_rel where prpubid = (select oid from pg_publication where pubname = ` + wal.PublicationSQL + `)
			union all select 'replication slot', slot_name, '' from ` + wal.SlotsSQL + " order by 1 desc, 2",
	}[db.Dialect]
	objects, err := database.Collect(ctx, db, func(o *Object) []any { return []any{&o.Kind, &o.Name, &o.text} }, query)
	return slices.DeleteFunc(objects, func(o Object) bool {
		return db.Dialect != database.Postgres && o.Kind == "trigger" && !ownTrigger.MatchString(o.Name)
	}), err
}

// Changes are what a script has done to Settle's objects.
type Changes struct{ Added, Replaced, Removed []Object }

// Apply runs a script as the owner. The daemon is the same database under the daemon's role, which may be the owner.
func Apply(ctx context.Context, daemon, owner *database.DB, script string) (c Changes, err error) {
	if err := checkSame(ctx, daemon, owner); err != nil {
		return c, err
	}
	before, err := Objects(ctx, owner)
	if err != nil {
		return c, err
	}
	if err := owner.RunScript(ctx, script); err != nil {
		return c, err
	}
	if owner.Dialect == database.Postgres { // the owner may lack the right
		if _, err := daemon.ExecContext(ctx, dropUnusedSlotSQL); err != nil {
			return c, err
		}
	}
	after, err := Objects(ctx, owner)
	return compare(before, after), err
}

func checkSame(ctx context.Context, daemon, owner *database.DB) error {
	ours, err := daemon.Identity(ctx)
	if err != nil {
		return err
	}
	theirs, err := owner.Identity(ctx)
	if err == nil && (ours != theirs || daemon.Dialect != owner.Dialect) {
		return errors.New("the owner's URL leads to another database than the one in settle.yaml")
	}
	return err
}

func compare(before, after []Object) (c Changes) {
	texts := map[Object]string{}
	for _, o := range before {
		texts[Object{Kind: o.Kind, Name: o.Name}] = o.text
	}
	for _, o := range after {
		named := Object{Kind: o.Kind, Name: o.Name}
		if text, existed := texts[named]; !existed {
			c.Added = append(c.Added, o)
		} else if text != o.text {
			c.Replaced = append(c.Replaced, o)
		}
		delete(texts, named)
	}
	c.Removed = slices.DeleteFunc(before, func(o Object) bool {
		_, isGone := texts[Object{Kind: o.Kind, Name: o.Name}]
		return !isGone
	})
	return c
}

// Uninstall removes all of Settle's objects. It takes its arguments as Apply does.
func Uninstall(ctx context.Context, daemon, owner *database.DB) (c Changes, err error) {
	if c.Removed, err = Objects(ctx, owner); err != nil || len(c.Removed) == 0 {
		return c, err
	}
	// The tables go last: a trigger on MySQL or SQLite would fail the app's writes without them, and they name the slot.
	var first, last strings.Builder
	for _, o := range c.Removed {
		switch {
		case o.Kind == "table" || o.Kind == "view":
			fmt.Fprintf(&last, "drop %s if exists %s;\n", o.Kind, o.Name)
		case owner.Dialect != database.Postgres:
			fmt.Fprintf(&first, "drop trigger if exists %s;\n", o.Name)
		}
	}
	if owner.Dialect == database.Postgres {
		first.WriteString(trigger.PostgresInstall(trigger.DropOthers(nil), trigger.DropFunctions(derivedLookup.String(), nil), logBlock(nil, nil)) + "\n" + dropUnusedSlotSQL)
	}
	if _, err := Apply(ctx, daemon, owner, first.String()); err != nil {
		return Changes{}, err
	}
	if owner.Dialect == database.Postgres {
		if slot, err := wal.ReadSlot(ctx, owner); err != nil || slot.Name != "" {
			return Changes{}, cmp.Or(err, fmt.Errorf("the replication slot %s is left; stop Settle, or drop it as a role that may replicate, and run this again", slot.Name))
		}
	}
	return c, owner.RunScript(ctx, last.String())
}
