package release

import (
	"slices"
	"testing"

	"github.com/stretchr/testify/require"
)

func modulesLinkedBy(t *testing.T, pkg string) []string {
	t.Helper()
	modules := goList(t, "-deps", "-f", "{{with .Module}}{{.Path}}{{end}}", pkg)
	slices.Sort(modules)
	return slices.Compact(modules)
}

// An app that only invalidates, reads or locks must not link Watermill, SQL
// drivers, YAML or Prometheus. Naming what is allowed also catches the next one.
func TestClientAndLocksLinkLittleMoreThanTheRedisDriver(t *testing.T) {
	allowed := append(modulesLinkedBy(t, "github.com/redis/go-redis/v9"), module)
	for _, pkg := range []string{"./event", "./client", "./client/cache", "./lockmgr"} {
		require.Subset(t, allowed, modulesLinkedBy(t, pkg), pkg)
	}
}

// Which drivers and exporters to link is the app's choice.
func TestEmbeddedWorkerAndServerLinkNoDriverOrExporter(t *testing.T) {
	daemon := modulesLinkedBy(t, "./cmd/settle")
	library := slices.Concat(modulesLinkedBy(t, "./worker"), modulesLinkedBy(t, "./handlers"), modulesLinkedBy(t, "./server"))
	require.NotContains(t, modulesLinkedBy(t, "./daemon"), "github.com/prometheus/client_golang")
	for _, heavy := range []string{
		"github.com/ThreeDotsLabs/watermill",
		"github.com/alicebob/miniredis/v2",
		"github.com/go-sql-driver/mysql",
		"github.com/jackc/pgx/v5",
		"github.com/prometheus/client_golang",
		"go.opentelemetry.io/otel/sdk",
		"go.yaml.in/yaml/v3",
		"modernc.org/sqlite",
	} {
		require.Contains(t, daemon, heavy, "this list is out of date")
		require.NotContains(t, library, heavy)
	}
}
