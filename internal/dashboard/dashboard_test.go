package dashboard_test

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/server"
	"github.com/settle/settle/worker"
)

func TestUsersTextIsShownExactlyAndCanBeInspected(t *testing.T) {
	const (
		markupKey  = "<script>alert(1)</script>"
		markupErr  = `<img src=x onerror="alert(2)"> is no column`
		awkwardKey = "a/../b c+?d#%é"
	)
	s := newSite(t)
	s.open(testenv.StartRedis(t).Client())
	s.run(func(w *worker.Worker) {
		w.Handle("..", handlers.JSON(func(_ context.Context, req handlers.Request) (int64, error) {
			if req.Key == awkwardKey {
				return req.Fence, nil
			}
			return 0, handlers.Permanent(errors.New(markupErr))
		}), worker.Debounce(0))
	})
	s.shows(".health", "settled")
	require.Equal(t, []string{".."}, s.Texts("h3"))
	require.Len(t, s.Texts("#workers tbody tr"), 1)
	s.hides("#attention")

	s.invalidate("..", awkwardKey)
	for i, key := range []struct{ is, shown string }{{markupKey, markupKey}, {" a  b ", `" a  b "`}, {"..", ".."}, {"a\u200b\n", `"a\u{200b}\n"`}} {
		s.invalidate("..", key.is)
		s.Click(fmt.Sprintf(".failing li:nth-child(%d) .key", i+1))
		s.shows("#inspection td", key.shown)
		require.Equal(t, key.shown, testenv.Eval[string](s.Browser, "document.querySelector('.failing li:last-child .key').innerText"))
		require.Equal(t, []string{"parked"}, s.Texts("#inspection .state"))

		s.inspect("another")
		s.shows("#inspection .state", "missing")
		s.inspect(key.shown)
		s.shows("#inspection .state", "parked")
	}
	s.shows(".failing samp", markupErr)
	s.shows(".totals", "5 events and 1 rebuild")
	require.Empty(t, s.Texts("main script, main img"))
	for _, series := range []string{"events", "rebuilds"} {
		s.Until(fmt.Sprintf("[...document.querySelector('polyline.%s').points].some(point => point.y < 60)", series))
	}

	s.inspect(awkwardKey)
	s.shows("#inspection .state", "fresh")
	s.inspect(strings.Repeat("w", 500))
	s.shows("#inspection .state", "missing")
	s.fits()
	require.Empty(t, s.Errors())

	s.inspect(strings.Repeat("w", 513))
	s.shows("#inspection .detail", "the limit is 512")
	require.True(t, s.holds("(() => { try { document.body.innerHTML = ''; return false } catch { return true } })()"),
		"the policy lets text become markup")
}

func TestARefusedPasswordGetsASentence(t *testing.T) {
	t.Parallel()
	api, err := server.New(testenv.StartRedis(t).Client(), server.Options{Token: token})
	require.NoError(t, err)
	request, answer := httptest.NewRequestWithContext(t.Context(), http.MethodGet, "/", nil), httptest.NewRecorder()
	request.Header.Set("Accept", "text/html,*/*")
	request.SetBasicAuth("anyone", "wrong")
	api.ServeHTTP(answer, request)
	require.Equal(t, http.StatusUnauthorized, answer.Code)
	require.Regexp(t, "^Settle's dashboard needs a sign-in", answer.Body.String())
	require.Contains(t, answer.Header().Get("WWW-Authenticate"), "Basic")
}

func TestInspectorFollowsItsKey(t *testing.T) {
	s := newSite(t)
	s.open(testenv.StartRedis(t).Client())
	stop := s.run(func(w *worker.Worker) {
		w.Handle("board", succeed, worker.Debounce(time.Hour))
		w.Handle("rates", succeed, worker.Debounce(0), worker.Refresh(100*time.Millisecond))
	})
	s.shows("h3", "rates")
	s.inspect("42")
	s.shows("#inspection .state", "missing")
	s.invalidate("board", "42")
	s.shows("#inspection td", "when the debounce ends")
	require.Contains(t, s.Texts("#inspection tr"), "Laneevents")

	s.invalidate("rates", "eur")
	s.fill("aggregate", "rates")
	s.inspect("eur")
	s.shows("#inspection td", "Refresh due")
	require.NoError(t, queue.Of(store.New(s.rdb, ""), "rates").Pause(t.Context(), true))
	s.shows("#inspection .detail", "overdue. The aggregate is paused")
	require.Equal(t, []string{"overdue"}, s.Texts("#inspection .state"))
	stop()
	s.shows("#attention", "No worker is running")
}
