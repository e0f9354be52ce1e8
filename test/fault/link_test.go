package fault

import (
	"fmt"
	"math/rand/v2"
	"regexp"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/Shopify/toxiproxy/v2"
	"github.com/Shopify/toxiproxy/v2/stream"
	"github.com/Shopify/toxiproxy/v2/toxics"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/testenv"
)

func init() { toxics.Register("valve", new(valve)) }

// A link is the network between one client and Redis.
type link struct {
	*toxiproxy.Proxy
	requests, replies *valve
}

func newLink(t *testing.T, redisAddr string) *link {
	server := toxiproxy.NewServer(toxiproxy.NewMetricsContainer(nil), zerolog.Nop())
	l := &link{Proxy: toxiproxy.NewProxy(server, "redis", "127.0.0.1:0", redisAddr)}
	install := func(direction string) *valve {
		toxic, err := l.Toxics.AddToxicJson(strings.NewReader(fmt.Sprintf(`{"type":"valve","stream":%q}`, direction)))
		require.NoError(t, err)
		return toxic.Toxic.(*valve)
	}
	l.requests, l.replies = install("upstream"), install("downstream")
	require.NoError(t, l.Start())
	t.Cleanup(func() {
		l.mend()
		l.Stop()
	})
	return l
}

func (l *link) mend() {
	l.requests.set(nil)
	l.replies.set(nil)
}

// A valve is a toxic that stays in place and changes its behaviour. The stock
// ones can neither deliver a request late nor cut in at a chosen command.
type valve struct{ rule atomic.Pointer[rule] }

// A rule sees each chunk, may delay it, and says whether it gets through. If
// not, the connection breaks.
type rule func(*valve, *stream.StreamChunk) bool

func (v *valve) set(r rule) { v.rule.Store(&r) }

func (v *valve) Pipe(stub *toxics.ToxicStub) {
	defer stub.Close()
	for chunk := range stub.Input {
		if stub.Closed() {
			continue // drain, or the proxy's reader never ends
		}
		if r := v.rule.Load(); r != nil && *r != nil && !(*r)(v, chunk) || stub.WriteOutput(chunk, testenv.Patience) != nil {
			stub.Close()
		}
	}
}

func delay(d time.Duration) rule {
	return func(_ *valve, chunk *stream.StreamChunk) bool {
		time.Sleep(d - time.Since(chunk.Timestamp))
		return true
	}
}

// hold keeps every chunk until the rule is replaced, and then delivers it, even
// if its sender has given up.
func hold(v *valve, _ *stream.StreamChunk) bool {
	for held := v.rule.Load(); *held != nil && v.rule.Load() == held; {
		time.Sleep(5 * time.Millisecond)
	}
	return true
}

func lose(share float64) rule {
	return func(*valve, *stream.StreamChunk) bool { return rand.Float64() >= share }
}

// cutAt lets nothing through from the first chunk that matches on.
func cutAt(pattern *regexp.Regexp, cut chan<- struct{}) rule {
	var done atomic.Bool
	return func(_ *valve, chunk *stream.StreamChunk) bool {
		if pattern.Match(chunk.Data) && !done.Swap(true) {
			close(cut)
		}
		return !done.Load()
	}
}
