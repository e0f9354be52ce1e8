package trigger_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/capture/trigger"
)

var byContest = []event.Target{{Aggregate: "board", Key: "{contest}"}}

func TestSpecsOfOneTableAreGathered(t *testing.T) {
	tables, err := trigger.Tables([]trigger.Spec{
		{Table: "app.solves", Columns: []string{"points"}, Invalidate: byContest},
		{Table: "solves", Invalidate: byContest},
		{Table: `"app"."solves"`, Invalidate: []event.Target{{Aggregate: "totals", All: true}}},
	})
	require.NoError(t, err)
	require.Len(t, tables, 2)
	rules := tables[0].Rules
	require.Len(t, rules, 2)
	require.ElementsMatch(t, []string{"points", "contest"}, rules[0].Columns, "a change of the key's column counts too")
	require.False(t, rules[0].AnyUpdate)
	require.True(t, rules[1].AnyUpdate)
}

func TestABadSpecNamesItsTable(t *testing.T) {
	for cause, spec := range map[string]trigger.Spec{
		"invalidates nothing": {Table: "solves"},
		"column":              {Table: "solves", Columns: []string{""}, Invalidate: byContest},
	} {
		_, err := trigger.Tables([]trigger.Spec{spec})
		require.ErrorContains(t, err, "solves")
		require.ErrorContains(t, err, cause)
	}
}
