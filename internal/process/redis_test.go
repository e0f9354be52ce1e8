package process_test

import (
	"os"
	"path/filepath"
	"testing"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/config"
	"github.com/settle/settle/internal/process"
	"github.com/settle/settle/internal/testenv"
)

func newRedis(t *testing.T, environ ...string) (redis.UniversalClient, error) {
	t.Helper()
	env, err := config.ParseEnv(environ)
	require.NoError(t, err)
	rdb, err := process.NewRedis(env)
	if err == nil {
		t.Cleanup(func() { _ = rdb.Close() })
	}
	return rdb, err
}

func TestBadRedisSettingsNameTheCauseAndNotThePassword(t *testing.T) {
	notPEM := filepath.Join(t.TempDir(), "ca.pem")
	require.NoError(t, os.WriteFile(notPEM, []byte("hunter2"), 0o600))
	addr := testenv.FreeAddr(t)
	for _, tc := range []struct {
		url, want string
		more      []string
	}{
		{":hunter2@" + addr, "must start with redis://", nil},
		{"redis://u:hunter2%@" + addr, "percent-encode", nil},
		{"redis://u:hunter2/x@" + addr, "percent-encode", nil},
		{"redis://u:1/hunter2@" + addr, "percent-encode", nil},
		{"redis://u:1?hunter2@" + addr, "percent-encode", nil},
		{"redis://u:1#hunter2@" + addr, "percent-encode", nil},
		{"redis://u:hunter2@" + addr + "?master_name=m", "SETTLE_REDIS_MODE=standalone: unexpected option: master_name", nil},
		{"redis://u:hunter2@" + addr, "add ?master_name=NAME", []string{"SETTLE_REDIS_MODE=sentinel"}},
		{"redis://u:hunter2@" + addr + "?read_only=true", "only from masters", []string{"SETTLE_REDIS_MODE=cluster"}},
		{"redis://u:hunter2@" + addr, "does not use TLS", []string{"SETTLE_REDIS_CA=" + notPEM}},
		{"rediss://" + addr, "holds no PEM certificate", []string{"SETTLE_REDIS_CA=" + notPEM}},
		{"rediss://" + addr, "SETTLE_REDIS_KEY holds PEM text", []string{"SETTLE_REDIS_CERT=" + notPEM, "SETTLE_REDIS_KEY=-----BEGIN hunter2"}},
	} {
		_, err := newRedis(t, append(tc.more, "SETTLE_REDIS_URL="+tc.url)...)
		require.ErrorContains(t, err, tc.want, tc.url)
		require.NotContains(t, err.Error(), "hunter2")
	}
}

func TestTheURLOverridesTheRedialDefaults(t *testing.T) {
	rdb, err := newRedis(t, "SETTLE_REDIS_URL=redis://"+testenv.FreeAddr(t)+"?dialer_retries=7")
	require.NoError(t, err)
	options := rdb.(*redis.Client).Options()
	require.Equal(t, 7, options.DialerRetries)
	require.True(t, options.ContextTimeoutEnabled)
}

func TestRedisOnAUnixSocketWithAPassword(t *testing.T) {
	dir, err := os.MkdirTemp("", "settle") // the path of a socket must be short
	require.NoError(t, err)
	t.Cleanup(func() { _ = os.RemoveAll(dir) })
	socket := filepath.Join(dir, "redis.sock")
	testenv.StartRedis(t, "--unixsocket", socket, "--requirepass", "a/b@c")

	rdb, err := newRedis(t, "SETTLE_REDIS_URL=unix://:a%2Fb%40c@"+socket+"?db=2")
	require.NoError(t, err)
	info, err := rdb.ClientInfo(t.Context()).Result()
	require.NoError(t, err)
	require.Equal(t, 2, info.DB)
}
