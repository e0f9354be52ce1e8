package worker_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	registry "github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/worker"
)

// A release in which an unchanged aggregate had another wiring would rebuild every key on an upgrade.
func TestAWiringKeepsItsIDAcrossReleases(t *testing.T) {
	inBubble(t, func(f *fleet) {
		f.start(new(counter), worker.KeyPattern(`\d+`), onChange("copy"), worker.Variant("v"))
		catalog, err := registry.Catalog(f.Context(), f.store)
		require.NoError(f, err)
		require.Equal(f, "031ccc5c0ebdb952", catalog[board].Wiring.ID)
	})
}
