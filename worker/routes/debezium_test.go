package routes_test

import (
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/ops"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker/routes"
)

func TestAllThatDebeziumWritesWorksOrIsPassedOver(t *testing.T) {
	t.Parallel()
	const key = `{"id": 1}`
	values := []string{
		`{"before": null, "after": {"shop": 1}, "op": "r"}`,
		`{"before": {"shop": 2}, "after": {"shop": 3}, "op": "u"}`,
		`{"before": null, "after": {"shop": null}, "op": "c"}`,
		`{"before": {"shop": 4}, "after": null, "op": "d"}`,
		`default`,
		`{"ts_ms": 1}`,
		`{"source": {}, "op": "m", "message": {}}`,
		`{"before": {"id": 1, "shop": null}, "after": null, "op": "d"}`,
	}
	for name, entry := range map[string]func(value string) []string{
		"compact":  func(value string) []string { return []string{key, value} },
		"extended": func(value string) []string { return []string{"key", key, "value", value} },
		"with schemas": func(value string) []string {
			if value != "default" {
				value = `{"schema": {}, "payload": ` + value + "}"
			}
			return []string{`{"schema": {}, "payload": ` + key + "}", value}
		},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rdb := testenv.StartRedis(t).Client()
			start(t, rdb, routes.Route{Name: byID.Name, Source: byID.Source, Invalidate: toBoard("{payload.after.shop}")})
			for _, value := range values {
				add(t, rdb, entry(value)...)
			}
			add(t, rdb, "default", `{"before": null, "after": null, "op": "t"}`)
			awaitDrained(t, rdb, 1)
			require.Equal(t, []string{"1", "2", "3", "4", "all"}, reached(t, rdb))
			require.Zero(t, rdb.XLen(t.Context(), "settle:{board}:rejected").Val())
		})
	}
}

// reached lists the keys of board that were invalidated, each once.
func reached(t *testing.T, rdb redis.UniversalClient) (keys []string) {
	for _, inv := range emitted(t, rdb, "board") {
		keys = append(keys, map[bool]string{true: "all"}[inv.All]+inv.Key)
	}
	return slices.Compact(slices.Sorted(slices.Values(keys)))
}

func TestAChangeThatHidesTheKeyItsRowLeftReachesAll(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		key, value string
		want       []string
	}{
		"no old row":           {"{after.shop}", `{"op": "u", "before": null, "after": {"id": 7, "shop": 2}}`, []string{"2", "all"}},
		"to NULL":              {"{after.shop}", `{"op": "u", "before": null, "after": {"id": 7, "shop": null}}`, []string{"all"}},
		"only its key":         {"{after.shop}", `{"op": "u", "before": {"id": 7}, "after": {"id": 7, "shop": 2}}`, []string{"2", "all"}},
		"its key and blanks":   {"{after.shop}", `{"op": "u", "before": {"id": 7, "shop": null, "n": 0}, "after": {"id": 7, "shop": 2}}`, []string{"2", "all"}},
		"a delete with a zero": {"{after.shop}", `{"op": "d", "before": {"id": 7, "shop": 0, "state": "new"}, "after": null}`, []string{"0", "all"}},
		"flattened":            {"{shop}", `{"id": 7, "shop": 2}`, []string{"2", "all"}},
		"a flattened insert":   {"{shop}", `{"id": 7, "shop": 2, "__op": "c"}`, []string{"2"}},
		"a true NULL":          {"{after.shop}", `{"op": "u", "before": {"id": 7, "shop": null, "n": 5}, "after": {"id": 7, "shop": 2}}`, []string{"2"}},
		"by its own key":       {"{after.ID}", `{"op": "u", "before": null, "after": {"id": 7, "shop": 2}}`, []string{"7"}},
		"by no column":         {"{source.table}", `{"op": "u", "source": {"table": "t"}, "after": {"id": 7}}`, []string{"t"}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			rdb := testenv.StartRedis(t).Client()
			start(t, rdb, routes.Route{Name: byID.Name, Source: byID.Source, Invalidate: toBoard(c.key)})
			add(t, rdb, `{"schema": {}, "payload": {"id": 7}}`, c.value)
			awaitDrained(t, rdb, 1)
			require.Equal(t, c.want, reached(t, rdb))
		})
	}
}

func TestStatusSaysHowToGetOldRowsUntilTheyCome(t *testing.T) {
	t.Parallel()
	rdb := testenv.StartRedis(t).Client()
	start(t, rdb, routes.Route{Name: byID.Name, Source: byID.Source, Invalidate: toBoard("{after.shop}")})
	warnings := func() string {
		status, err := ops.New(store.New(rdb, "")).Status(t.Context())
		require.NoError(t, err)
		return fmt.Sprint(status.Routes)
	}
	add(t, rdb, `{"id": 7}`, `{"op": "u", "before": null, "after": {"id": 7, "shop": 2}}`)
	testenv.Until(t, "status has the remedy", func() bool { return strings.Contains(warnings(), "REPLICA IDENTITY FULL") })
	require.NoError(t, rdb.Del(t.Context(), "settle:{board}:events").Err())
	add(t, rdb, `{"id": 8}`, `{"op": "d", "before": {"id": 8, "shop": 1}, "after": null}`)
	awaitDrained(t, rdb, 1)
	require.Contains(t, reached(t, rdb), "all", "the 1 may be the column's default")

	add(t, rdb, `{"id": 7}`, `{"op": "u", "before": {"id": 7, "shop": 2}, "after": {"id": 7, "shop": 3}}`)
	testenv.Until(t, "it has gone", func() bool { return !strings.Contains(warnings(), "REPLICA IDENTITY FULL") })
}
