package worker_test

import (
	"io"
	"net/http"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/worker"
)

// A proxy answers every request with one status, and notes when it came.
type proxy struct {
	mu     sync.Mutex
	status int
	asked  []time.Time
}

func (p *proxy) RoundTrip(*http.Request) (*http.Response, error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.asked = append(p.asked, time.Now())
	return &http.Response{StatusCode: p.status, Body: io.NopCloser(strings.NewReader("5"))}, nil
}

// answer returns the whole seconds between the requests since it was last called.
func (p *proxy) answer(status int) (pauses []int) {
	p.mu.Lock()
	defer p.mu.Unlock()
	for i := 1; i < len(p.asked); i++ {
		pauses = append(pauses, int(p.asked[i].Sub(p.asked[i-1]).Seconds()))
	}
	p.status, p.asked = status, nil
	return pauses
}

func (f *fleet) startBehind(status int) *proxy {
	p := &proxy{status: status}
	h, err := handlers.HTTP(handlers.Endpoint{URL: "http://app.test/{key}", Client: &http.Client{Transport: p}})
	require.NoError(f, err)
	f.start(h, worker.Debounce(0))
	return p
}

func TestAValueComesBackByItselfAfterAProxys404(t *testing.T) {
	inBubble(t, func(f *fleet) {
		p := f.startBehind(http.StatusOK)
		_, err := f.client.Get(f.Context(), board, "k")
		require.NoError(f, err)
		p.answer(http.StatusNotFound)
		f.invalidate("k")
		time.Sleep(10 * time.Second)
		require.True(f, f.stored("k").Absent)

		require.Equal(f, []int{1, 1, 2, 4}, p.answer(http.StatusBadGateway))
		time.Sleep(7 * time.Second)
		require.NotEmpty(f, p.answer(http.StatusOK), "a failure does not end the asking")
		time.Sleep(3 * time.Second)
		require.Equal(f, "5", string(f.stored("k").Data))

		p.answer(http.StatusOK)
		time.Sleep(5 * time.Minute)
		require.Empty(f, p.answer(http.StatusOK))
		require.NotNil(f, f.stored("k"), "it has the ttl of any value")
	})
}

func TestATrueAbsenceIsAskedAboutOnlyAFewTimes(t *testing.T) {
	inBubble(t, func(f *fleet) {
		p := f.startBehind(http.StatusNotFound)
		_, err := f.client.Get(f.Context(), board, "made up")
		require.ErrorIs(f, err, client.ErrAbsent)
		time.Sleep(30 * time.Second)
		require.Empty(f, p.answer(http.StatusOK), "it has replaced no value")

		_, err = f.client.Get(f.Context(), board, "deleted")
		require.NoError(f, err)
		p.answer(http.StatusNotFound)
		f.invalidate("deleted")
		time.Sleep(5 * time.Minute)
		require.Equal(f, []int{1, 1, 2, 4, 8, 16}, p.answer(http.StatusNotFound))
		require.Zero(f, f.stats(board).Keys)
	})
}
