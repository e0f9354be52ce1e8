package main

import (
	"cmp"
	"slices"
	"strings"

	"github.com/spf13/cobra"

	"github.com/settle/settle/config"
	"github.com/settle/settle/internal/base/text"
	"github.com/settle/settle/internal/capture/reads"
	"github.com/settle/settle/internal/store/queue"
)

// explainCode lists the forms that the fleet has seen.
func explainCode(a config.Aggregate, asJSON bool) func(*cobra.Command, []string) error {
	return connected(func(cmd *cobra.Command, _ []string, conn connection) error {
		_, stored, err := queue.Of(conn.store(), a.Name).Forms(cmd.Context())
		if err != nil {
			return err
		}
		site, forms := reads.Site{Refreshes: a.Policy.Refresh > 0}, []reads.Explanation{}
		for _, form := range reads.ParseBook(stored) {
			forms = append(forms, site.Explain(form))
		}
		slices.SortFunc(forms, func(a, b reads.Explanation) int { return cmp.Compare(a.Form, b.Form) })
		if asJSON {
			return printJSON(cmd, map[string][]reads.Explanation{"forms": forms})
		}
		return printf(cmd, "%s", cmp.Or(describeForms(forms), "No stored value has run a statement. `settle try` shows those of one key.\n"))
	})
}

func describeForms(forms []reads.Explanation) string {
	var paragraphs []string
	for _, form := range forms {
		if len(form.Tables) == 0 && form.Unproved == "" { // as when a driver sets the time zone
			continue
		}
		var t table
		for _, reach := range form.Tables {
			t.add("  "+reach.Table, reach.How)
		}
		if form.Unproved != "" {
			t.add("  UNPROVED", form.Unproved)
		}
		paragraphs = append(paragraphs, text.Printable(form.Form)+"\n"+t.String())
	}
	return strings.Join(paragraphs, "\n")
}
