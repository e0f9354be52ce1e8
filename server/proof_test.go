package server_test

import (
	"bufio"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/store"
	registry "github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/server"
)

func TestG13EveryReaderIsToldOfADoubtAndOnlyAnOperatorItsDetail(t *testing.T) {
	t.Parallel()
	const reason = "what it is derived from is stale"
	f := startFleet(t)
	n, s := f.node(server.Options{Token: token}), store.New(f.redis.Client(), "")
	fresh := n.get("/v1/values/board/1").is("1")
	asOf, err := time.Parse(time.RFC3339, fresh.header.Get("Settle-As-Of"))
	require.NoError(t, err)
	require.WithinDuration(t, time.Now(), asOf, testenv.Patience)
	require.Empty(t, fresh.header.Get("Settle-Unproved"))
	stream := n.watch("key=board/1")
	require.Equal(t, "rebuilt", stream.next().name)

	// A dependent is not proved by its own rebuilds, so the doubt lasts.
	dead := registry.Dependency{Kind: registry.SourceDependency, Name: "payroll", Targets: []string{"board"}}
	require.NoError(t, registry.NoteDependency(t.Context(), s, dead))
	told := stream.next()
	require.Equal(t, []string{"stale", "board", reason}, []string{told.name, told.Aggregate, told.Reason})

	var public reply
	testenv.Until(t, "a read is stale", func() bool {
		public = n.get("/v1/values/board/1").is("1")
		return public.header.Get("Settle-Unproved") != ""
	})
	require.Equal(t, []string{"true", reason}, []string{public.header.Get("Settle-Stale"), public.header.Get("Settle-Unproved")})
	require.Contains(t, n.get("/v1/values/board/1", bearer(token)).header.Get("Settle-Unproved"), "payroll")
	many := n.do(http.MethodPost, "/v1/values", strings.NewReader(`{"keys": ["board/1"]}`))
	require.Regexp(t, `"stale":true,"as_of":"20[^"]+","unproved":"`+reason+`"`, many.body)
	late := eventSource{tb: t, lines: bufio.NewReader(n.open(http.MethodGet, "/v1/watch?aggregate=board", nil).Body)}
	require.Equal(t, "stale", late.next().name)

	_, err = registry.DropDependencies(t.Context(), s, func(registry.Dependency) bool { return true })
	require.NoError(t, err)
	require.Equal(t, "fresh", stream.next().name)
}
