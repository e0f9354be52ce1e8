package trigger

import (
	"context"
	"database/sql"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/database/sqltext"
)

// findReleased reports whether the table has the row trigger that the first release
// would install for the same settle.yaml. That one keeps working, and is no gap.
func findReleased(ctx context.Context, db *database.DB, t *Table) (isReleased bool, rowTrigger slot, err error) {
	usesWhatIsNew := slices.ContainsFunc(t.Rules, func(rule Rule) bool { return rule.Target.Lookup != nil || rule.Target.Tag != nil })
	if t.IsFollowed || usesWhatIsNew {
		return false, slot{}, nil
	}
	err = db.QueryRowContext(ctx, `select tgname, tgenabled::text, prosrc, tg.xmin::text from pg_trigger tg join pg_proc on pg_proc.oid = tgfoid
		where tgrelid = to_regclass($1) and tgname = 'settle_outbox_rows' and tgtype = $2`, t.String(), forEachRow|onInsert|onDelete|onUpdate).
		Scan(&rowTrigger.installed, &rowTrigger.enabled, &rowTrigger.source, &rowTrigger.shape)
	if errors.Is(err, sql.ErrNoRows) {
		return false, slot{}, nil
	}
	return err == nil && sameWords(rowTrigger.source, t.releasedBody()), rowTrigger, err
}

// releasedBody must stay word for word what that release wrote.
func (t *Table) releasedBody() string {
	var onRow strings.Builder
	rules := t.Rules
	for _, spec := range t.specs {
		its := rules[:len(spec.Invalidate)]
		if rules = rules[len(its):]; its[0].AnyUpdate {
			fmt.Fprintf(&onRow, "begin %s end; ", releasedInserts(its))
		} else {
			fmt.Fprintf(&onRow, "if tg_op <> 'UPDATE' or %s <> %s then %s end if; ", image("old", its[0]), image("new", its[0]), releasedInserts(its))
		}
	}
	return fmt.Sprintf("declare cause text := tg_table_name || '.' || lower(tg_op); begin if tg_op = 'TRUNCATE' then %s return null; end if; %s return null; end",
		lines(0, postgres.insertAll(t.Aggregates(), "cause", "")...), &onRow)
}

func releasedInserts(rules []Rule) string {
	var inserts []string
	for _, rule := range rules {
		text := func(row string) string {
			return postgres.text(rule, func(column string) string { return row + "." + sqltext.Name(column) + "::text" })
		}
		into, values := postgres.insertion(rule, `filled collate "C"`, "cause")
		if rule.Target.All {
			inserts = append(inserts, fmt.Sprintf("%s values (%s);", into, values))
		} else {
			inserts = append(inserts, fmt.Sprintf("%s select distinct %s from (values (%s), (%s)) as changed (filled) where filled is not null;", into, values, text("old"), text("new")))
		}
	}
	return lines(0, inserts...)
}
