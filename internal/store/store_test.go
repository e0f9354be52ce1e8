package store_test

import (
	"fmt"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/delivery"
	"github.com/settle/settle/internal/testenv"
)

func TestStreamsListsEveryPageOfItsOwnNamespace(t *testing.T) {
	rdb := testenv.StartRedis(t).Client()
	names, invs := make([]string, 2*store.MaxBatch), make([]event.Invalidation, 2*store.MaxBatch)
	for i := range names {
		names[i] = fmt.Sprintf("a%04d", i)
		invs[i].Aggregate = names[i]
	}
	_, err := delivery.Emit(t.Context(), store.New(rdb, ""), invs, 0)
	require.NoError(t, err)
	_, err = delivery.Emit(t.Context(), store.New(rdb, "other"), []event.Invalidation{{Aggregate: "theirs"}}, 0)
	require.NoError(t, err)

	got, err := store.New(rdb, "").Streams(t.Context())
	require.NoError(t, err)
	require.Equal(t, names, got)
}
