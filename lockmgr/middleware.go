package lockmgr

import (
	"context"
	"errors"
	"net/http"
)

// Middleware runs the handlers that it wraps under the lock that name derives from
// the request. The empty name means no lock. A second request for a name gets 409
// at once or, with [Wait], queues and gets 409 if the wait runs out. With Redis
// unreachable the answer is 503.
//
// The request's context ends if the lease is lost, and [FenceFrom] reads its fence.
func (m *Manager) Middleware(name func(*http.Request) string, opts ...LockOption) func(http.Handler) http.Handler {
	return func(next http.Handler) http.Handler {
		return http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
			name := name(r)
			if name == "" {
				next.ServeHTTP(w, r)
				return
			}
			lock, err := m.Acquire(r.Context(), name, opts...)
			switch {
			case errors.Is(err, ErrBusy):
				http.Error(w, "another request for the same thing is under way", http.StatusConflict)
			case err != nil:
				http.Error(w, "the lock is unavailable", http.StatusServiceUnavailable)
			default:
				defer lock.Release(r.Context()) //nolint:errcheck // the response is out; OnEvent gets the error
				next.ServeHTTP(w, r.WithContext(context.WithValue(lock.Context(), fenceKey{}, lock.Fence())))
			}
		})
	}
}

type fenceKey struct{}

// FenceFrom returns the fence of the lock that [Manager.Middleware] holds for a request.
func FenceFrom(ctx context.Context) (fence int64, ok bool) {
	fence, ok = ctx.Value(fenceKey{}).(int64)
	return fence, ok
}
