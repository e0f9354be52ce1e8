package limits

import (
	"bufio"
	"fmt"
	"net/http"
	"net/url"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/testenv"
)

const namesValueLimit = "limit of 8388608 bytes"

func TestAValueHasUpTo8MiBUnlessThatIsAdjusted(t *testing.T) {
	n := start(t, `
  sized: {http: {url: '${APP}/size/{key}'}}
  roomy: {max_size: 12MiB, http: {url: '${APP}/size/{key}'}}
  tight: {max_size: 1KiB, http: {url: '${APP}/size/{key}'}}
  endless: {http: {url: '${APP}/endless'}}
`)
	for aggregate, limit := range map[string]int{"sized": 8 * mebibyte, "roomy": 12 * mebibyte, "tight": 1 << 10} {
		edge := n.get(fmt.Sprintf("/v1/values/%s/%d", aggregate, limit))
		edge.is(http.StatusOK)
		require.Equal(t, limit, strings.Count(edge.body, "x"))
		n.get(fmt.Sprintf("/v1/values/%s/%d", aggregate, limit+1)).is(http.StatusBadGateway, fmt.Sprintf("limit of %d bytes", limit))
	}
	n.get("/v1/values/endless").is(http.StatusBadGateway, namesValueLimit)
	n.stillWorks()
}

func TestAQueryOfMillionsOfRowsIsCutShort(t *testing.T) {
	for name, tc := range map[string]struct {
		start func(testing.TB) *testenv.Database
		query string // some gigabytes of rows
	}{
		"PostgreSQL": {testenv.Postgres, "select generate_series(1, 50000000) as n, repeat('x', 100) as text"},
		"MySQL":      {testenv.MySQL, "with recursive s(n) as (select 1 union all select n + 1 from s where n < 400) select a.n, repeat('x', 100) as text from s a, s b, s c"},
		"SQLite":     {testenv.SQLite, "with recursive s(n) as (select 1 union all select n + 1 from s limit 50000000) select n, hex(zeroblob(50)) as text from s"},
	} {
		t.Run(name, func(t *testing.T) {
			n := start(t, fmt.Sprintf(`
  huge: {sql: {database: main, query: %q}}
  small: {sql: {database: main, query: select 1 as n}}
databases:
  main: {url: '${DATABASE_URL}', max_connections: 1}
`, tc.query), "DATABASE_URL="+tc.start(t).URL)
			n.get("/v1/values/huge?wait=25s").is(http.StatusBadGateway, namesValueLimit)
			// The only connection is not left to drain the rest.
			n.get("/v1/values/small").is(http.StatusOK, `"n":1`)
		})
	}
}

func TestOneWatchHasUpTo256Keys(t *testing.T) {
	n := start(t, "")
	watch := func(keys int, suffix string) string {
		query := url.Values{}
		for i := range keys {
			query.Add("key", fmt.Sprintf("echo/%04d%s", i, suffix))
		}
		return "/v1/watch?" + query.Encode()
	}
	for _, keys := range []int{257, 9000} {
		refusal := n.get(watch(keys, ""))
		require.Contains(t, []int{http.StatusBadRequest, http.StatusRequestEntityTooLarge}, refusal.status)
		require.Contains(t, refusal.body, "256")
	}

	// The most keys, each of the most bytes, all of which need escaping.
	resp, err := n.open(http.MethodGet, watch(256, strings.Repeat("é", (event.MaxKeyLen-4)/2)), nil)
	require.NoError(t, err)
	defer resp.Body.Close()
	require.Equal(t, http.StatusOK, resp.StatusCode)
	told := map[string]bool{}
	for lines := bufio.NewScanner(resp.Body); len(told) < 256 && lines.Scan(); {
		if _, key, ok := strings.Cut(lines.Text(), `"key":"`); ok {
			told[key[:4]] = true
		}
	}
	require.Len(t, told, 256)
}

func TestReadersWaitForUpToMaxRequestedKeys(t *testing.T) {
	n := start(t, "  stuck: {max_requested: 5, timeout: 5m, http: {url: '${APP}/hang/{key}'}}\n")
	miss := func(key int) answer { return n.get(fmt.Sprintf("/v1/values/stuck/%d?wait=500ms", key)) }
	for key := range 5 {
		miss(key).is(http.StatusGatewayTimeout)
	}
	for key := 5; key < 500; key++ {
		miss(key).is(http.StatusTooManyRequests, "max_requested")
	}
	require.Less(t, n.rdb.DBSize(t.Context()).Val(), int64(50), "a refused miss leaves nothing in Redis")
	n.stillWorks()
}
