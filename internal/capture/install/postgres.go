package install

import (
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strings"
	"time"

	"github.com/settle/settle/internal/capture/follow"
	"github.com/settle/settle/internal/capture/trigger"
	"github.com/settle/settle/internal/capture/wal"
	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/database/sqltext"
	"github.com/settle/settle/internal/store"
)

// A plan is what a PostgreSQL database is to have: all that a spec asks for, and what running relays still need.
type plan struct {
	spec      Spec
	role      string
	derived   ruleBook // of the spec
	installed ruleBook
	live      []Need
	warnings  []string
}

// postgresSQL returns the script that follows the tables'.
func postgresSQL(ctx context.Context, db *database.DB, spec Spec) (text string, warnings []string, err error) {
	p := plan{spec: spec}
	if !spec.FromLog {
		if text, err = trigger.Script(ctx, db, spec.Tables); err != nil {
			return "", nil, err
		}
	}
	if err := reach(ctx, db); err != nil && !spec.follows() && !spec.FromLog {
		return text + grantsSQL(db.Dialect, db.User), []string{fmt.Sprintf("the script removes nothing, since the database cannot be asked what it has: %v", err)}, nil
	}
	if spec.ReadsLog() {
		if lacks, err := wal.Lacks(ctx, db); err != nil {
			return "", nil, err
		} else if len(lacks) > 0 {
			return "", nil, errors.New(strings.Join(lacks, "\n"))
		}
	}
	if p.derived, p.role, p.warnings, err = deriveAll(ctx, db, spec); err != nil {
		return "", nil, err
	}
	if err := p.readInstalled(ctx, db); err != nil {
		return "", nil, err
	}
	blocks, err := p.blocks(ctx, db)
	// One statement, so that triggers, lookups and rules change together.
	return text + "\n" + trigger.PostgresInstall(append(blocks, script("postgres_keys"))...) + "\n" + dropUnusedSlotSQL, p.warnings, err
}

func reach(ctx context.Context, db *database.DB) error {
	ctx, cancel := context.WithTimeout(ctx, 5*time.Second)
	defer cancel()
	return db.PingContext(ctx)
}

// readInstalled takes a table that the daemon's role may not read for one that it has never used.
func (p *plan) readInstalled(ctx context.Context, db *database.DB) (err error) {
	var hasRules, hasNeeds bool
	err = db.QueryRowContext(ctx, `select coalesce(has_table_privilege(to_regclass('settle_rules'), 'select'), false),
		coalesce(has_table_privilege(to_regclass('settle_needs'), 'select'), false)`).Scan(&hasRules, &hasNeeds)
	if err == nil && hasRules {
		p.installed, err = readRuleBook(ctx, db)
	}
	if err == nil && hasNeeds {
		p.live, err = readNeeds(ctx, db, isLive)
	}
	// Running code goes by whichever triggers are installed for it.
	p.live = slices.DeleteFunc(p.live, func(need Need) bool {
		isOurs := slices.ContainsFunc(p.spec.Code, func(code Code) bool { return code.Aggregate == need.Aggregate })
		isOfQuery := slices.ContainsFunc(need.Followed, func(rule follow.Rule) bool { return rule.Reach != follow.Rows })
		return isOurs && !isOfQuery && need.Listed == nil && need.FromLog == p.spec.FromLog
	})
	return err
}

func (p *plan) blocks(ctx context.Context, db *database.DB) (blocks []string, err error) {
	liveRules, liveListed, err := gather(p.live, false)
	if err != nil {
		return nil, err
	}
	logRules, logListed, err := gather(p.live, true)
	if err != nil {
		return nil, err
	}
	book, listed, published := p.derived, p.spec.Tables, []*trigger.Table(nil)
	if p.spec.FromLog {
		book, listed, published = ruleBook{}, nil, slices.Concat(p.spec.Tables, p.derived.tables())
	}
	if book, err = p.withKept(ctx, db, book, liveRules); err != nil {
		return nil, err
	}
	p.noteOthers()

	lookups := book.lookups()
	maps.Copy(lookups, p.derived.lookups())
	for _, name := range slices.Sorted(maps.Keys(lookups)) {
		blocks = append(blocks, lookupSQL(name, lookups[name], p.relay()))
	}
	maps.Copy(lookups, logRules.lookups())

	followed, earlier := book.tables(), map[string]*trigger.Table{}
	for _, t := range p.installed.tables() {
		earlier[t.String()] = t
	}
	for _, t := range followed {
		blocks = append(blocks, trigger.PostgresBlock(t, earlier[t.String()]))
	}
	return append(blocks,
		trigger.DropOthers(slices.Concat(followed, listed, liveListed)),
		trigger.DropFunctions(derivedLookup.String(), slices.Sorted(maps.Keys(lookups))),
		logBlock(published, slices.Concat(logListed, logRules.tables())),
		p.rulesBlock(book), grantsBlock(p.role),
	), nil
}

// withKept adds to a book the installed rules that cover what running relays need, and it does not.
func (p *plan) withKept(ctx context.Context, db *database.DB, book, needed ruleBook) (ruleBook, error) {
	book = maps.Clone(book)
	for aggregate, rules := range needed {
		for _, rule := range rules {
			covers := func(other follow.Rule) bool { return other.Covers(rule) }
			i := slices.IndexFunc(p.installed[aggregate], covers)
			if i < 0 || slices.ContainsFunc(book[aggregate], covers) {
				continue
			}
			// A migration may have dropped what it reads, before its relay has noticed.
			kept := p.installed[aggregate][i]
			state, err := trigger.InspectColumns(ctx, db, ruleBook{aggregate: {kept}}.tables()[0])
			if err != nil {
				return nil, err
			} else if len(state.Gaps)+len(state.Warnings) == 0 {
				book[aggregate] = append(slices.Clip(book[aggregate]), kept)
			}
		}
	}
	return book, nil
}

func (p *plan) noteOthers() {
	var own, others []string
	for _, need := range p.spec.needs(p.derived, nil) {
		own = append(own, need.ID())
	}
	for _, need := range p.live {
		need.Forms = nil
		if !slices.Contains(own, need.ID()) {
			others = append(others, need.Aggregate)
		}
	}
	others = slices.Compact(slices.Sorted(slices.Values(others)))
	if len(others) > 0 {
		p.warnings = append(p.warnings, fmt.Sprintf("running workers have other rules for %s, which are kept; if those workers are on their way out, "+
			"install again once they have gone", strings.Join(others, ", ")))
	}
}

func (p *plan) relay() string { return sqltext.Name(p.role) }

// rulesBlock records the rules that the triggers carry out. As a view they are part of the schema, and go wherever the triggers do.
func (p *plan) rulesBlock(book ruleBook) (block string) {
	block = `if (select relkind from pg_class where oid = to_regclass('settle_rules')) = 'r' then
    drop table settle_rules;
end if;
`
	if len(book) > 0 {
		block += fmt.Sprintf("create or replace view settle_rules (aggregate, rules) as select * from jsonb_each(%s);\n", sqltext.Text(store.JSON(book)))
	} else {
		block += "if to_regclass('settle_rules') is not null then drop view settle_rules; end if;\n"
	}
	if !p.spec.follows() && len(book) == 0 {
		return block
	}
	block += fmt.Sprintf("grant select, update, delete on settle_outbox to %s;\n", p.relay())
	if len(book) > 0 {
		block += fmt.Sprintf("grant select, update, delete on settle_lookups to %s;\ngrant select on settle_rules to %[1]s;\n", p.relay())
	}
	return block
}

func logBlock(wanted, kept []*trigger.Table) string {
	list := func(tables []*trigger.Table) string {
		names := make([]string, len(tables))
		for i, t := range tables {
			names[i] = sqltext.Text(t.String())
		}
		return strings.Join(names, ", ")
	}
	return strings.NewReplacer("{publication}", wal.PublicationSQL, "{wanted}", list(wanted), "{kept}", list(kept)).Replace(script("postgres_log"))
}

// Nothing undoes this, so it comes once the publication is gone for good.
const dropUnusedSlotSQL = `do $$
declare
    unused record;
begin
    for unused in select slot_name, active_pid from ` + wal.SlotsSQL + `
        where not exists (select from pg_publication where pubname = ` + wal.PublicationSQL + `)
    loop
        begin
            perform pg_terminate_backend(unused.active_pid, 5000);
            perform pg_drop_replication_slot(unused.slot_name);
        exception when insufficient_privilege or object_in_use then
            raise warning 'Settle has no more use for its replication slot; as a role that may replicate, run SELECT pg_drop_replication_slot(%)', quote_literal(unused.slot_name);
        end;
    end loop;
end $$;
`
