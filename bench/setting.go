package main

import (
	"context"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"runtime"
	"runtime/debug"
	"slices"
	"strings"
	"time"
)

const bullMQManifest = "bullmq/node_modules/bullmq/package.json"

// describeSetting says where and with what the figures are about to be measured.
func describeSetting(ctx context.Context, o options) string {
	file := func(path string) string {
		text, _ := os.ReadFile(path)
		return string(text)
	}
	output := func(program string, args ...string) string {
		text, _ := exec.CommandContext(ctx, program, args...).Output()
		return string(text)
	}
	postgres, _ := postgresBin()

	var b strings.Builder
	header(&b, 2, "Run of "+time.Now().UTC().Format(time.DateOnly), "`"+strings.Join(append([]string{"go run ."}, os.Args[1:]...), " ")+"`")
	row(&b, "Machine", fmt.Sprintf("%d cores of %s, %s/%s; load average %s at the start",
		runtime.NumCPU(), find(`model name\s*: (.*)`, file("/proc/cpuinfo")), runtime.GOOS, runtime.GOARCH,
		find(`^(\S+)`, file("/proc/loadavg"))))
	redis := output(o.redisServer, "--version")
	row(&b, "Servers", fmt.Sprintf("%s %s, PostgreSQL %s",
		find(`^(\w+)`, redis), find(`v=(\S+)`, redis), find(`\) (\S+)`, output(filepath.Join(postgres, "postgres"), "--version"))))
	row(&b, "Runtimes", fmt.Sprintf("Go %s, Node.js %s", find(`go(\S+)`, runtime.Version()), find(`v(\S+)`, output("node", "--version"))))
	row(&b, "Libraries", fmt.Sprintf("asynq %s, River %s, BullMQ %s, redislock %s, redsync %s, go-redis %s",
		moduleVersion("hibiken/asynq"), moduleVersion("riverqueue/river"), find(`"version": "(.*?)"`, file(bullMQManifest)),
		moduleVersion("bsm/redislock"), moduleVersion("go-redsync/redsync/v4"), moduleVersion("redis/go-redis/v9")))
	if o.releaseProgram != "" {
		row(&b, "The release", fmt.Sprintf("commit %.7s", o.against))
	}
	return b.String()
}

func find(pattern, text string) string {
	if match := regexp.MustCompile(pattern).FindStringSubmatch(text); match != nil {
		return match[1]
	}
	return "(unknown)"
}

func moduleVersion(repository string) string {
	if build, ok := debug.ReadBuildInfo(); ok {
		if at := slices.IndexFunc(build.Deps, func(m *debug.Module) bool { return m.Path == "github.com/"+repository }); at >= 0 {
			return strings.TrimPrefix(build.Deps[at].Version, "v")
		}
	}
	return "(unknown)"
}
