package event_test

import (
	"encoding/json"
	"fmt"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
)

func TestLimitsHoldAtTheirEdges(t *testing.T) {
	name, key := strings.Repeat("a", event.MaxAggregateLen), strings.Repeat("é", event.MaxKeyLen/2)
	for _, inv := range []event.Invalidation{
		{Aggregate: name},
		{Aggregate: "AZaz09_.-", Key: key},
		{Aggregate: "a", Prefix: key},
		{Aggregate: "a", Key: "{}\x00\n*"},
		{Aggregate: "a", All: true, Reason: key},
	} {
		require.NoError(t, inv.Validate())
	}
	for inv, cause := range map[event.Invalidation]string{
		{}:                                       "name is missing",
		{Aggregate: name + "a"}:                  "65 bytes; the limit is 64",
		{Aggregate: "a}"}:                        "use only",
		{Aggregate: "a:b"}:                       "use only",
		{Aggregate: "é"}:                         "use only",
		{Aggregate: "a", Key: key + "k"}:         "key has 513 bytes; the limit is 512",
		{Aggregate: "a", Prefix: key + "k"}:      "prefix has 513 bytes",
		{Aggregate: "a", Key: "\xff"}:            "not valid UTF-8",
		{Aggregate: "a", Prefix: key[:1]}:        "not valid UTF-8",
		{Aggregate: "a", Key: "k", Prefix: "k"}:  "only one of",
		{Aggregate: "a", Key: "k", All: true}:    "only one of",
		{Aggregate: "a", Prefix: "k", All: true}: "only one of",
	} {
		require.ErrorIs(t, inv.Validate(), event.ErrInvalid, cause)
		require.ErrorContains(t, inv.Validate(), cause)
	}
}

func TestNotificationKeepsItsWireForm(t *testing.T) {
	data, err := json.Marshal(event.Notification{Aggregate: "a", Version: 7, BuiltAt: time.Unix(0, 0).UTC()})
	require.NoError(t, err)
	require.JSONEq(t, `{"aggregate":"a","key":"","version":7,"built_at":"1970-01-01T00:00:00Z","absent":false,"reason":"","events":0}`, string(data))
}

func ExampleInvalidation_Validate() {
	fmt.Println(event.Invalidation{Aggregate: "leaderboard", Key: "42"}.Validate())
	fmt.Println(event.Invalidation{Aggregate: "leaderboard", Key: "42", All: true}.Validate())
	// Output:
	// <nil>
	// give only one of key, prefix and all
}
