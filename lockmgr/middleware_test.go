package lockmgr_test

import (
	"net/http"
	"net/http/httptest"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/lockmgr"
)

// site serves requests that take a second each, under the lock that "user" names.
func site(t *testing.T, rdb redis.UniversalClient, opts ...lockmgr.LockOption) (post func(user string) <-chan int) {
	user := func(r *http.Request) string { return r.FormValue("user") }
	handler := lockmgr.New(rdb).Middleware(user, opts...)(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fence, locked := lockmgr.FenceFrom(r.Context())
		assert.Equal(t, user(r) != "", locked)
		assert.Equal(t, locked, fence > 0)
		select {
		case <-time.After(time.Second):
		case <-r.Context().Done():
			w.WriteHeader(http.StatusInternalServerError)
		}
	}))
	return func(user string) <-chan int {
		status := make(chan int, 1)
		go func() {
			response := httptest.NewRecorder()
			handler.ServeHTTP(response, httptest.NewRequestWithContext(t.Context(), http.MethodPost, "/?user="+user, nil))
			status <- response.Code
		}()
		time.Sleep(time.Millisecond) // fixes the order of arrival
		return status
	}
}

func TestMiddleware(t *testing.T) {
	for name, c := range map[string]struct {
		opts  []lockmgr.LockOption
		cut   bool
		users []string
		want  []int
		took  time.Duration
	}{
		"refuses a second request":   {users: []string{"a", "a", "b"}, want: []int{200, 409, 200}, took: time.Second},
		"skips the empty name":       {users: []string{"", ""}, want: []int{200, 200}, took: time.Second},
		"answers 503 without Redis":  {cut: true, users: []string{"a", ""}, want: []int{503, 200}, took: time.Second},
		"queues until the wait ends": {opts: []lockmgr.LockOption{lockmgr.Wait(1500 * time.Millisecond)}, users: []string{"a", "a", "a"}, want: []int{200, 200, 409}, took: 2 * time.Second},
		"cancels on a lost lease":    {opts: []lockmgr.LockOption{lockmgr.Lease(time.Second / 2), lockmgr.NoRenewal()}, users: []string{"a"}, want: []int{500}, took: time.Second / 2},
	} {
		t.Run(name, func(t *testing.T) {
			inBubble(t, func(t *testing.T, rdb *redis.Client) {
				way := &link{UniversalClient: rdb}
				way.cut.Store(c.cut)
				post, began := site(t, way, c.opts...), time.Now()
				var answers []<-chan int
				for _, user := range c.users {
					answers = append(answers, post(user))
				}
				for i, answer := range answers {
					require.Equal(t, c.want[i], testenv.Receive(t, answer), "request %d", i)
				}
				require.Equal(t, c.took, time.Since(began).Round(100*time.Millisecond))
			})
		})
	}
}
