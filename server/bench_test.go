//go:build linux

package server_test

import (
	"bufio"
	"bytes"
	"context"
	"fmt"
	"log"
	"net"
	"os"
	"os/exec"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/server"
)

// crowdEnv makes the test binary a crowd of watchers of the address that it holds.
const crowdEnv = "SETTLE_TEST_CROWD"

func TestMain(m *testing.M) {
	if addr := os.Getenv(crowdEnv); addr != "" {
		runCrowd(addr)
		return
	}
	m.Run()
}

// BenchmarkWatchers holds 10,000 streams of one key, with values of 1 KiB, and
// times updates from the invalidation until the last watcher has read the event.
// It needs Linux and 10,100 open files for each of two processes.
//
//	go test -run '^$' -bench Watchers -benchtime 20x ./server
func BenchmarkWatchers(b *testing.B) {
	const few, many = 10, 10_000
	f := startFleet(b)
	f.rebuild("board", "1", text("first"))
	var commands commandCount
	rdb := f.redis.Client()
	rdb.AddHook(&commands)
	srv, err := server.New(rdb, server.Options{})
	require.NoError(b, err)
	ask := startCrowd(b, strings.TrimPrefix(serve(b, srv).url, "http://"))

	var took []time.Duration
	update := func() {
		start := time.Now()
		f.write("board", "1", text(fmt.Sprintf("%01024d", start.UnixNano())))
		ask(0)
		took = append(took, time.Since(start))
	}
	ask(few)
	commands.Store(0)
	for range 20 {
		update()
	}
	fewCommands := float64(commands.Load()) / float64(len(took))

	liveBefore, residentBefore := liveKiB(), residentKiB(b)
	ask(many - few)
	commands.Store(0)
	took = nil
	cpuBefore := cpuTime(b)
	for b.Loop() {
		update()
	}
	b.ReportMetric((cpuTime(b)-cpuBefore).Seconds()*1000/float64(len(took)), "cpu-ms/update")
	slices.Sort(took)
	b.ReportMetric(fewCommands, "commands/update-to-10")
	b.ReportMetric(float64(commands.Load())/float64(len(took)), "commands/update-to-10k")
	b.ReportMetric(took[len(took)/2].Seconds()*1000, "median-ms")
	b.ReportMetric(took[len(took)-1].Seconds()*1000, "worst-ms")
	b.ReportMetric((residentKiB(b)-residentBefore)/(many-few), "resident-KiB/stream") // garbage included
	b.ReportMetric((liveKiB()-liveBefore)/(many-few), "live-KiB/stream")
}

// liveKiB is the heap and stacks in use after a collection.
func liveKiB() float64 {
	debug.FreeOSMemory()
	var stats runtime.MemStats
	runtime.ReadMemStats(&stats)
	return float64(stats.HeapInuse+stats.StackInuse) / 1024
}

// cpuTime is this process's, which depends less on the machine's load than the clock does.
func cpuTime(b *testing.B) time.Duration {
	var usage syscall.Rusage
	require.NoError(b, syscall.Getrusage(syscall.RUSAGE_SELF, &usage))
	return time.Duration(usage.Utime.Nano() + usage.Stime.Nano())
}

func residentKiB(b *testing.B) float64 {
	statm, err := os.ReadFile("/proc/self/statm")
	require.NoError(b, err)
	pages, err := strconv.ParseFloat(strings.Fields(string(statm))[1], 64)
	require.NoError(b, err)
	return pages * float64(os.Getpagesize()) / 1024
}

// commandCount counts what one Redis client sends.
type commandCount struct{ atomic.Int64 }

func (*commandCount) DialHook(next redis.DialHook) redis.DialHook { return next }

func (c *commandCount) ProcessHook(next redis.ProcessHook) redis.ProcessHook {
	return func(ctx context.Context, cmd redis.Cmder) error {
		c.Add(1)
		return next(ctx, cmd)
	}
}

func (c *commandCount) ProcessPipelineHook(next redis.ProcessPipelineHook) redis.ProcessPipelineHook {
	return func(ctx context.Context, cmds []redis.Cmder) error {
		c.Add(int64(len(cmds)))
		return next(ctx, cmds)
	}
}

// startCrowd starts the watchers' process. ask(n) adds n watchers and waits until each
// has the key's state; ask(0) waits until every watcher has had one more event.
func startCrowd(b *testing.B, addr string) (ask func(n int)) {
	crowd := exec.CommandContext(b.Context(), os.Args[0])
	crowd.Env, crowd.Stderr = append(os.Environ(), crowdEnv+"="+addr), os.Stderr
	in, err := crowd.StdinPipe()
	require.NoError(b, err)
	out, err := crowd.StdoutPipe()
	require.NoError(b, err)
	require.NoError(b, crowd.Start())
	b.Cleanup(func() { _ = crowd.Wait() })
	return func(n int) {
		_, err := fmt.Fprintln(in, n)
		require.NoError(b, err)
		_, err = out.Read(make([]byte, 1))
		require.NoError(b, err, "the crowd has gone")
	}
}

func runCrowd(addr string) {
	events := make(chan struct{}, 1<<16)
	watchers := 0
	for asked := bufio.NewScanner(os.Stdin); asked.Scan(); fmt.Println() {
		n, _ := strconv.Atoi(asked.Text())
		expected := n
		if watchers += n; n == 0 {
			expected = watchers
		}
		var dialing sync.WaitGroup
		for i := range n {
			dialing.Add(1)
			go watchInCrowd(addr, dialing.Done, events)
			if i%100 == 99 { // within the listen backlog
				dialing.Wait()
			}
		}
		for range expected {
			<-events
		}
	}
}

// watchInCrowd reads a bare socket, to leave the cores to the server.
func watchInCrowd(addr string, answered func(), events chan<- struct{}) {
	conn, err := new(net.Dialer).DialContext(context.Background(), "tcp", addr)
	if err != nil {
		log.Fatal(err)
	}
	_, _ = fmt.Fprintf(conn, "GET /v1/watch?key=board/1&values=true HTTP/1.1\r\nHost: %s\r\n\r\n", addr)
	lines := bufio.NewScanner(conn)
	lines.Scan()
	answered()
	for lines.Scan() {
		if bytes.HasPrefix(lines.Bytes(), []byte("data: ")) {
			events <- struct{}{}
		}
	}
	os.Exit(1) // a stream has ended, so no update can reach all
}
