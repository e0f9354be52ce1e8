package relay

import (
	"context"
	"encoding/json"
	"fmt"
	"maps"
	"slices"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/capture/follow"
	"github.com/settle/settle/internal/capture/install"
	"github.com/settle/settle/internal/capture/lookup"
	"github.com/settle/settle/internal/capture/reads"
)

func (r *Relay) reportOf(aggregate, name string) (report install.Report, isKnown bool) {
	if rules := r.logRules.Load(); rules != nil {
		report, isKnown = rules.Reports[aggregate][name]
	}
	if !isKnown {
		report, isKnown = r.watch.latest.Load().Reports[aggregate][name]
	}
	return report, isKnown
}

// tagsOfRows turns a table's changed rows into the tags of followed code. A tie that cannot be worked out reaches all values of its forms.
func (r *Relay) tagsOfRows(ctx context.Context, aggregate string, report install.Report, rows []lookup.Args) (invs []event.Invalidation) {
	book, err := r.books.read(ctx, r.store, aggregate)
	if err != nil {
		return []event.Invalidation{{Aggregate: aggregate, All: true}}
	}
	tags := map[string]bool{}
	if ties := book.byTable[report.Table]; ties != nil {
		tags[reads.TableTag(report.Table)] = true
		for id, tie := range ties {
			if !r.addRowTags(ctx, tags, id, tie.Tie, report, rows) {
				maps.Copy(tags, tie.formTags)
			}
		}
	}
	for tag := range tags {
		invs = append(invs, event.Invalidation{Aggregate: aggregate, Tag: tag})
	}
	return invs
}

func (r *Relay) addRowTags(ctx context.Context, tags map[string]bool, id string, tie follow.Tie, report install.Report, rows []lookup.Args) (areKnown bool) {
	if !tie.IsSound(report.Watched) {
		return false
	}
	columns := tie.Inputs()
	if len(tie.Steps) == 0 {
		columns = nil
		for _, cell := range tie.Cells {
			columns = append(columns, cell.Column)
		}
	}
	cells, areKnown := pick(columns, report.Columns, rows)
	if areKnown && len(tie.Steps) > 0 {
		cells, areKnown = r.lookUpCells(ctx, tie, cells)
	}
	for i := 0; i < len(cells) && areKnown; i++ {
		if equalsNothing := slices.Contains(cells[i], nil); equalsNothing {
			continue
		}
		texts := make([]string, len(cells[i]))
		for j, cell := range cells[i] {
			texts[j] = *cell
		}
		var tag string
		tag, areKnown = reads.RowTag(tie, id, texts)
		if areKnown {
			tags[tag] = true
		}
	}
	return areKnown
}

// pick reports false if a column is not reported, or a row has no cells, as after a bulk change.
func pick(wanted, reported []string, rows []lookup.Args) (picked []lookup.Args, areKnown bool) {
	picked = make([]lookup.Args, len(rows))
	for _, column := range wanted {
		place := slices.Index(reported, column)
		for i, row := range rows {
			if place < 0 || len(row) != len(reported) {
				return nil, false
			}
			picked[i] = append(picked[i], row[place])
		}
	}
	return picked, true
}

func (r *Relay) lookUpCells(ctx context.Context, tie follow.Tie, inputs []lookup.Args) (cells []lookup.Args, areKnown bool) {
	asText := template.Target{Aggregate: Unnamed, Tag: template.Template{{Name: template.KeyName}}}
	found, err := r.finder.Call(ctx, r.db, install.Limited(tie.LookupSQL()), asText, inputs)
	if err != nil {
		r.noteLookupFault(fmt.Errorf("a lookup from %s failed, so all values that join it were invalidated: %w", tie.Table, err))
		return nil, false
	}
	cells = make([]lookup.Args, len(found))
	for i, inv := range found {
		if json.Unmarshal([]byte(inv.Tag), &cells[i]) != nil { // it has found too many
			return nil, false
		}
	}
	return cells, true
}
