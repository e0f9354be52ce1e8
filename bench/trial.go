package main

import (
	"context"
	"fmt"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/bench/system"
)

// trialTimeout ends a run that hangs.
const trialTimeout = 5 * time.Minute

// A trial is one run of one system on one kind of work, with servers and
// processes of its own.
type trial struct {
	options
	name    string
	system  *system.System
	spec    system.Spec
	rdb     *redis.Client // the system's database
	results *redis.Client // the handler's
	ledger  ledger
	workers []*child

	children int
	fail     context.CancelCauseFunc
	closers  []func()
}

func runTrial(ctx context.Context, o options, w *work, s *system.System, round int) (result, error) {
	ctx, cancel := context.WithTimeout(ctx, trialTimeout)
	defer cancel()
	ctx, fail := context.WithCancelCause(ctx)
	defer fail(nil)

	t := &trial{options: o, name: fmt.Sprintf("%s.%s.%d", w.name, s.Name, round), system: s, fail: fail}
	t.spec = system.Spec{
		System: s.Name, Queues: []string{measured}, Debounce: max(w.debounce, s.MinDebounce), Concurrency: system.Concurrency,
	}
	defer t.close()
	if err := t.prepare(ctx); err != nil {
		return result{}, err
	}
	r, err := w.run(ctx, t)
	if err != nil || o.profile == "" {
		return r, err
	}
	stats, err := t.rdb.Info(ctx, "commandstats").Bytes()
	if err != nil {
		return r, err
	}
	return r, os.WriteFile(t.profilePath("redis.txt"), stats, 0o644)
}

func (t *trial) prepare(ctx context.Context) error {
	stop, err := system.Profile(t.profilePath("driver.pprof"))
	if err != nil {
		return err
	}
	t.onClose(stop)
	if err := t.startRedis(ctx); err != nil || t.system.Migrate == nil {
		return err
	}
	if err := t.startPostgres(ctx); err != nil {
		return err
	}
	return t.system.Migrate(ctx, t.spec.Postgres)
}

func (t *trial) onClose(f func()) { t.closers = append(t.closers, f) }

func (t *trial) close() {
	for _, f := range slices.Backward(t.closers) {
		f()
	}
}

func (t *trial) profilePath(suffix string) string {
	if t.profile == "" {
		return ""
	}
	return filepath.Join(t.profile, t.name+"."+suffix)
}

// info adds up numbers from one section of Redis's INFO.
func (t *trial) info(ctx context.Context, section string, fields ...string) (sum float64, err error) {
	reply := t.rdb.InfoMap(ctx, section)
	if err := reply.Err(); err != nil {
		return 0, err
	}
	for _, field := range fields {
		n, err := strconv.ParseFloat(reply.Item(section, field), 64)
		if err != nil {
			return 0, fmt.Errorf("INFO %s: %w", field, err)
		}
		sum += n
	}
	return sum, nil
}

// redisCPU returns the microseconds that Redis has run for, in user and kernel mode.
func (t *trial) redisCPU(ctx context.Context) (float64, error) {
	seconds, err := t.info(ctx, "CPU", "used_cpu_user", "used_cpu_sys")
	return seconds * 1e6, err
}
