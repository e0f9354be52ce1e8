package live

import (
	"context"
	"encoding/json"
	"os"
	"os/exec"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/server"
	"github.com/settle/settle/worker"
)

// changing gives most keys a new value at each rebuild.
func changing(_ context.Context, req handlers.Request) (handlers.Result, error) {
	switch req.Key {
	case "gone":
		return handlers.Result{}, handlers.ErrAbsent
	case "text":
		return handlers.Result{Data: []byte("é\n\ndata: 1"), ContentType: "text/plain"}, nil
	case "bytes":
		return handlers.Result{Data: []byte{0xff, 0}, ContentType: "image/png"}, nil
	}
	data, err := json.Marshal(map[string]any{"key": req.Key, "built": time.Now()})
	return handlers.Result{Data: data, ContentType: "application/json"}, err
}

// The scenarios are in module.test.mjs. The scoreboard's tests run the module in a browser.
func TestTheModuleInNode(t *testing.T) {
	t.Parallel()
	node, rdb := testenv.Program(t, "node"), testenv.StartRedis(t).Client()
	w, err := worker.New(rdb, worker.Options{})
	require.NoError(t, err)
	w.Handle("doc", handlers.Func(changing), worker.Debounce(0))
	w.Handle("orphan", handlers.Func(changing), worker.MaxLag(200*time.Millisecond))
	dead := fleet.Dependency{Kind: fleet.SourceDependency, Name: "gone", Targets: []string{"orphan"}}
	require.NoError(t, fleet.NoteDependency(t.Context(), store.New(rdb, ""), dead))
	srv, err := server.New(rdb, server.Options{Token: "the token", GrantSecrets: []string{"the secret"}})
	require.NoError(t, err)
	addr := serve(t, w, srv)

	// Node must also exit by itself: a closed client keeps no timer and no stream.
	ctx, cancel := context.WithTimeout(t.Context(), 2*testenv.Patience)
	defer cancel()
	cmd := exec.CommandContext(ctx, node, "module.test.mjs")
	cmd.Env = append(os.Environ(), "SETTLE_URL=http://"+addr)
	output, err := cmd.CombinedOutput()
	require.NoError(t, err, "%s", output)
}

func TestThePackageHoldsTheModuleAndItsTypes(t *testing.T) {
	t.Parallel()
	cmd := exec.CommandContext(t.Context(), testenv.Program(t, "npm"), "pack", "--dry-run", "--json", "--offline", "--no-update-notifier", "--cache", t.TempDir())
	cmd.Dir = "../../js"
	output, err := cmd.Output()
	require.NoError(t, err)
	type file struct{ Path string }
	var packed [1]struct{ Files []file }
	require.NoError(t, json.Unmarshal(output, &packed))
	require.ElementsMatch(t, []file{{"LICENSE"}, {"README.md"}, {"package.json"}, {"settle.d.ts"}, {"settle.js"}, {"reads.d.ts"}, {"reads.js"}}, packed[0].Files)
}
