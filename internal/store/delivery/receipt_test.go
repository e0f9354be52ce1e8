package delivery

import (
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/state"
)

func TestReceiptIsOfOneKeyOnly(t *testing.T) {
	inv := event.Invalidation{Aggregate: "board", Key: "42"}
	whole := event.Invalidation{Aggregate: "board", All: true}
	for name, c := range map[string]struct {
		receipt        event.Receipt
		aggregate, key string
		ours           bool
	}{
		"its own":           {receipt(inv, "5-1"), "board", "42", true},
		"from a file":       {" " + receipt(inv, "5-1") + "\r\n", "board", "42", true},
		"another key":       {receipt(inv, "5-1"), "board", "43", false},
		"another aggregate": {receipt(inv, "5-1"), "board4", "2", false},
		"all":               {receipt(whole, "5-1"), "board", "", false},
	} {
		id, ours, err := OpenReceipt(c.receipt, c.aggregate, c.key)
		require.NoError(t, err, name)
		require.Equal(t, state.ID{Ms: 5, Seq: 1}, id, name)
		require.Equal(t, c.ours, ours, name)
	}
	for _, bad := range []event.Receipt{"", "5-1", "5-1.", ".abc", "5.abc", "5-1.a.b", `"5-1.abc"`, "5-1.zzzzzzzzzzzzzz"} {
		_, _, err := OpenReceipt(bad, "board", "42")
		require.ErrorIs(t, err, event.ErrInvalid, bad)
	}
}

func FuzzOpenReceipt(f *testing.F) {
	for _, text := range []string{"", "5-1.abc", "0-0.0", "5-1.\x1b[2J", strings.Repeat("9", 500)} {
		f.Add(text, uint64(5), uint64(1))
	}
	f.Fuzz(func(t *testing.T, text string, ms, seq uint64) {
		if _, ours, err := OpenReceipt(event.Receipt(text), "board", "42"); err != nil {
			require.ErrorIs(t, err, event.ErrInvalid)
			require.False(t, ours)
			require.Less(t, len(err.Error()), 1000)
		}

		want := state.ID{Ms: ms, Seq: seq}
		r := receipt(event.Invalidation{Aggregate: "board", Key: text}, want.String())
		require.Equal(t, string(r), url.QueryEscape(string(r)))
		id, ours, err := OpenReceipt(r, "board", text)
		require.NoError(t, err)
		require.Equal(t, want, id)
		require.Equal(t, want != state.ID{}, ours)
	})
}
