package shell_test

import (
	"bufio"
	"encoding/json"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/testenv"
)

func TestCurlHearsOfWhatRedisCLISent(t *testing.T) {
	testenv.Program(t, "redis-cli")
	testenv.Program(t, "curl")
	config, err := os.ReadFile("settle.yaml")
	require.NoError(t, err)
	redis := testenv.StartRedis(t)
	daemon := testenv.StartDaemon(t, redis.URL(), string(config))
	script := func(name string) *exec.Cmd {
		cmd := exec.CommandContext(t.Context(), name, "sales")
		cmd.Env = []string{"PATH=" + os.Getenv("PATH"), "SETTLE_REDIS_URL=" + redis.URL(), "SETTLE_HTTP_ADDR=" + strings.TrimPrefix(daemon.URL, "http://")}
		return cmd
	}

	subscriber := script("./subscribe.sh")
	stream, err := subscriber.StdoutPipe()
	require.NoError(t, err)
	require.NoError(t, subscriber.Start())
	t.Cleanup(func() { _ = subscriber.Wait() })
	payloads := make(chan string, 128)
	go func() {
		defer close(payloads)
		for lines := bufio.NewScanner(stream); lines.Scan(); {
			if payload, ok := strings.CutPrefix(lines.Text(), "data: "); ok {
				payloads <- payload
			}
		}
	}()
	var before, after struct {
		event.Notification
		Value struct{ Name string }
	}
	require.NoError(t, json.Unmarshal([]byte(testenv.Receive(t, payloads)), &before))

	output, err := script("./produce.sh").CombinedOutput()
	require.NoError(t, err, "%s", output)
	require.NoError(t, json.Unmarshal([]byte(testenv.Receive(t, payloads)), &after))
	require.Greater(t, after.Version, before.Version)
	require.Equal(t, "edited", after.Reason)
	require.Equal(t, "sales", after.Value.Name)
	require.Greater(t, after.Events, 1, "the burst was folded")
}
