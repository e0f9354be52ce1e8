package state_test

import (
	"math"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/state"
)

var notIDs = []string{"", "-", "1", "1-", "-1", "1-2-3", "+1-2", "1--2", " 1-2", "1-*", "$", "0x1-2", "1_0-2", "١-٢", "18446744073709551616-0"}

func TestCursorIsBothHalvesOfAnID(t *testing.T) {
	for text, want := range map[string]state.ID{
		"0-0":             {},
		"1700000000000-7": {Ms: 1700000000000, Seq: 7},
		"18446744073709551615-18446744073709551615": {Ms: math.MaxUint64, Seq: math.MaxUint64},
	} {
		id, ok := state.ParseID(text)
		require.True(t, ok, text)
		require.Equal(t, want, id)
		require.Equal(t, text, id.String())
	}
	for _, text := range notIDs {
		_, ok := state.ParseID(text)
		require.False(t, ok, text)
	}
}
