package live

import (
	"bufio"
	"context"
	"fmt"
	"net"
	"net/http"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/testenv"
)

// All but listen and proxy_pass only keeps nginx in its folder and in one process.
const nginxConf = `
daemon off;
master_process off;
pid nginx.pid;
events {}
http {
	access_log off;
	client_body_temp_path body;
	proxy_temp_path proxy;
	fastcgi_temp_path fastcgi;
	uwsgi_temp_path uwsgi;
	scgi_temp_path scgi;
	server {
		listen %s;
		location / { proxy_pass http://%s; }
	}
}`

func startNginx(t *testing.T, upstream string) (addr string) {
	t.Helper()
	program := testenv.Program(t, "nginx", "/usr/sbin/nginx")
	addr, dir := testenv.FreeAddr(t), t.TempDir()
	conf := filepath.Join(dir, "nginx.conf")
	require.NoError(t, os.WriteFile(conf, fmt.Appendf(nil, nginxConf, addr, upstream), 0o600))
	cmd := exec.CommandContext(t.Context(), program, "-p", dir, "-c", conf, "-e", "stderr")
	cmd.Stderr = t.Output()
	require.NoError(t, cmd.Start())
	t.Cleanup(func() { _ = cmd.Wait() })
	testenv.Until(t, "nginx listens", func() bool {
		conn, err := new(net.Dialer).DialContext(t.Context(), "tcp", addr)
		return err == nil && conn.Close() == nil
	})
	return addr
}

// A buffering nginx passes nothing on until it has some kilobytes. Each small
// event here must arrive before the next is made, so none can push another out.
func TestEventsPassNginxAtOnce(t *testing.T) {
	s := startSite(t)
	proxy := startNginx(t, s.addr)
	s.put("application/json", "0")

	ctx, cancel := context.WithTimeout(t.Context(), testenv.Patience)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, "http://"+proxy+"/v1/watch?key=page/&values=true", nil)
	require.NoError(t, err)
	resp, err := http.DefaultClient.Do(req)
	require.NoError(t, err)
	defer resp.Body.Close()
	require.Equal(t, http.StatusOK, resp.StatusCode)
	require.Contains(t, resp.Header.Get("Server"), "nginx")

	stream := bufio.NewReader(resp.Body)
	for n := range 3 {
		var line string
		for !strings.HasPrefix(line, "data:") {
			line, err = stream.ReadString('\n')
			require.NoError(t, err, "waiting for value %d", n)
		}
		require.Contains(t, line, fmt.Sprintf(`"value":%d`, n))
		s.put("application/json", fmt.Sprint(n+1))
	}
}
