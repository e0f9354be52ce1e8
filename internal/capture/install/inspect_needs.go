package install

import (
	"context"

	"github.com/settle/settle/internal/capture/trigger"
	"github.com/settle/settle/internal/capture/wal"
	"github.com/settle/settle/internal/database"
)

// inspectNeeds finds whether the relay can record its needs, and read the log if it must.
func (in *Inspector) inspectNeeds(ctx context.Context, f *Findings) error {
	if in.db.Dialect != database.Postgres {
		return nil
	}
	err := in.db.QueryRowContext(ctx, `select coalesce(bool_and(has_table_privilege(to_regclass('settle_needs'), needed)), false)
		from unnest(array['select', 'insert', 'update', 'delete']) needed`).Scan(&f.HasNeedsTable)
	if f.HasNeedsTable && in.spec.WatchesTables() {
		f.Needs = map[string]Need{}
		for _, need := range in.spec.needs(f.derived, f.Forms) {
			f.Needs[need.ID()] = need
		}
	}
	if err != nil || !in.spec.ReadsLog() {
		return err
	}

	lacks, err := wal.Lacks(ctx, in.db)
	if err != nil {
		return err
	}
	isPublishing, err := wal.IsPublishing(ctx, in.db)
	if !isPublishing {
		lacks = append(lacks, "Settle's publication is missing, or leaves out a kind of change; "+trigger.Remedy)
	} else if !f.HasNeedsTable || !f.HasFleetTable {
		lacks = append(lacks, "the table settle_needs or settle_fleet is missing, or closed to the relay; "+trigger.Remedy)
	}
	for _, lack := range lacks {
		f.addGap(in.spec.Aggregates(), "%s", lack)
	}
	f.CanReadLog, f.readings = len(lacks) == 0, append(f.readings, wal.LacksSQL+"::text")
	return err
}
