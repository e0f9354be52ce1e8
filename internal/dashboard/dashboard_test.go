package dashboard_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/server"
	"github.com/settle/settle/worker"
)

const (
	token     = "a-long-enough-token-for-a-test"
	markupKey = "<script>alert(1)</script>"
	markupErr = `<img src=x onerror="alert(2)"> is no column`
)

// startFleet runs a worker on which only markupKey fails, and returns the page's
// URL: under a path, with the token as the password.
func startFleet(t *testing.T, rdb *redis.Client) string {
	w, err := worker.New(rdb, worker.Options{})
	require.NoError(t, err)
	w.Handle("board", handlers.JSON(func(_ context.Context, req handlers.Request) (int64, error) {
		if req.Key == markupKey {
			return 0, handlers.Permanent(errors.New(markupErr))
		}
		return req.Fence, nil
	}), worker.Debounce(0))
	var running sync.WaitGroup
	running.Go(func() { assert.NoError(t, w.Run(t.Context())) })
	t.Cleanup(running.Wait)
	testenv.Until(t, "the worker is ready", func() bool { return w.Ready() == nil })

	api, err := server.New(rdb, server.Options{Token: token})
	require.NoError(t, err)
	site := httptest.NewServer(http.StripPrefix("/ops/settle", api))
	t.Cleanup(site.Close)
	return strings.Replace(site.URL, "//", "//anyone:"+token+"@", 1) + "/ops/settle"
}

func shows(selector, text string) string {
	return fmt.Sprintf("document.querySelector(%q)?.textContent.includes(%q)", selector, text)
}

func TestDashboardInABrowser(t *testing.T) {
	redisServer := testenv.StartRedis(t)
	rdb := redisServer.Client()
	page, b := startFleet(t, rdb), testenv.StartBrowser(t)
	invalidate := func(key string) {
		_, err := client.New(rdb).Invalidate(t.Context(), "board", key)
		require.NoError(t, err)
	}
	inspect := func(key string) {
		testenv.Eval[string](b, fmt.Sprintf("document.querySelector('[name=key]').value = %q", key))
		b.Click("#inspect button")
	}

	b.Open(page)
	b.Until(shows(".health", "settled"))
	require.Equal(t, []string{"board"}, b.Texts("h3"))
	require.Len(t, b.Texts("#workers tbody tr"), 1)

	// Work shows in the chart, and users' text stays text.
	const awkwardKey = "a/../b c?d#%é"
	invalidate(markupKey)
	invalidate(awkwardKey)
	b.Until(shows(".failing samp", markupErr))
	b.Until(shows(".totals", "2 events and 1 rebuild"))
	require.Equal(t, []string{markupKey}, b.Texts(".failing .key"))
	require.Empty(t, b.Texts("main script, main img"))
	for _, series := range []string{"events", "rebuilds"} {
		b.Until(fmt.Sprintf("[...document.querySelector('polyline.%s').points].some(point => point.y < 60)", series))
	}

	b.Click(".failing .key")
	b.Until(shows("#inspection .state", "parked"))
	require.Contains(t, b.Texts("#inspection td"), markupKey)
	inspect(awkwardKey)
	b.Until(shows("#inspection .state", "fresh"))
	inspect(strings.Repeat("w", 500))
	b.Until(shows("#inspection .state", "missing"))

	background := func(width int64, scheme string) string {
		b.Emulate(width, 700, scheme)
		require.LessOrEqual(t, testenv.Eval[int64](b, "document.documentElement.scrollWidth"), width, "the page scrolls sideways")
		return testenv.Eval[string](b, "getComputedStyle(document.body).backgroundColor")
	}
	require.NotEqual(t, background(1200, "light"), background(320, "dark"))
	require.Empty(t, b.Errors())

	inspect(strings.Repeat("w", 513))
	b.Until(shows("#inspection .detail", "the limit is 512"))
	require.True(t, testenv.Eval[bool](b, "(() => { try { document.body.innerHTML = ''; return false } catch { return true } })()"),
		"the policy lets text become markup")

	redisServer.Kill()
	b.Until(shows("#outage:not([hidden])", "out of date"))
	redisServer.Start()
	b.Until("document.querySelector('#outage').hidden")
}
