package system

import (
	"context"
	"encoding/json"
	"fmt"
	"os"
	"runtime/pprof"
	"slices"
	"time"
)

// SpecVariable is the environment variable that makes a process a worker, a
// producer, a locker or a crowd. It holds a [Spec] as JSON.
const SpecVariable = "SETTLE_BENCH_SPEC"

// Concurrency is how many rebuilds one worker runs at once: Settle's default.
const Concurrency = 64

// A Spec tells a child process what to be. ../bullmq/main.js reads it too.
//
// A child prints "ready TIME" once it is, with the time at which it began to
// start. A worker prints "KEY START END" for each rebuild until its input ends.
// A producer waits for its input to end, sends its load and prints a [Sent].
// A locker starts at once, and prints only its [Turns]; a crowd, its [Reads].
// All times are Unix microseconds.
type Spec struct {
	System      string
	Redis       string   // host:port
	Cluster     bool     // Redis is one master of a Cluster
	Postgres    string   // URL
	Queues      []string // aggregates, to Settle; only the first one's rebuilds are printed
	Spread      bool     // keys are dealt among the Queues, and all their rebuilds are printed
	Debounce    time.Duration
	Concurrency int
	Tenants     bool          // keys are TENANT/NUMBER
	RebuildTime time.Duration // added to every rebuild
	Hold        bool          // rebuilds count themselves in HeldKey, then wait for ReleaseKey
	Load        *Load         // makes it a producer
	Contest     *Contest      // makes it a locker
	Crowd       *Crowd        // makes it readers
	Profile     string        // where to write a CPU profile
}

// RunIfChild does the job of a child process and exits, if this process is one.
func RunIfChild() {
	text := os.Getenv(SpecVariable)
	if text == "" {
		return
	}
	exitOn(runChild(context.Background(), text))
	os.Exit(0)
}

func runChild(ctx context.Context, text string) error {
	var spec Spec
	if err := json.Unmarshal([]byte(text), &spec); err != nil {
		return err
	}
	at := slices.IndexFunc(All, func(s *System) bool { return s.Name == spec.System })
	if at < 0 {
		return fmt.Errorf("unknown system %q", spec.System)
	}
	stop, err := Profile(spec.Profile)
	if err != nil {
		return err
	}
	defer stop()
	switch {
	case spec.Load != nil:
		return produce(ctx, All[at], spec)
	case spec.Contest != nil:
		return contend(ctx, All[at], spec)
	case spec.Crowd != nil:
		return read(ctx, spec)
	default:
		return work(ctx, All[at], spec)
	}
}

// exitOn ends a child that has failed, which fails its run: a figure that
// includes retries would mislead.
func exitOn(err error) {
	if err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

// Profile writes a CPU profile to path until stop is called, unless path is empty.
func Profile(path string) (stop func(), err error) {
	if path == "" {
		return func() {}, nil
	}
	file, err := os.Create(path)
	if err != nil {
		return nil, err
	}
	return func() {
		pprof.StopCPUProfile()
		_ = file.Close()
	}, pprof.StartCPUProfile(file)
}

func now() int64 { return time.Now().UnixMicro() }
