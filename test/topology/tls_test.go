package topology

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/testenv"
)

func TestTLSWithAClientCertificate(t *testing.T) {
	t.Parallel()
	server := testenv.StartTLSRedis(t)
	app := newSource(t, "board")
	testenv.StartDaemon(t, server.URL(), app.settleYAML(), server.Env()...)

	app.change("board", "1")
	mustSettle(t, server.Env(), "emit", "board", "1", "--wait")
	app.requireFresh(t, server.Client())

	out, err := settle(t, append(server.Env(), "SETTLE_REDIS_CERT=", "SETTLE_REDIS_KEY="), "emit", "board", "1")
	require.Error(t, err, "a client with no certificate got in: %s", out)

	stranger := testenv.StartTLSRedis(t)
	out, err = settle(t, append(server.Env(), "SETTLE_REDIS_CA="+stranger.CA), "emit", "board", "1")
	require.Error(t, err)
	require.Contains(t, out, "unknown authority")
}
