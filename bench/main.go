// Bench measures Settle beside its peers, on servers that it starts itself, and
// prints the figures as Markdown. README.md explains the method.
//
//	go run . -write .
//	go run . -work distinct -systems settle,asynq-10ms -runs 1 -profile /tmp/profiles
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"slices"
	"strings"
	"syscall"

	"github.com/settle/settle/bench/system"
)

type options struct {
	works       []*work
	systems     []*system.System
	runs        int
	size        float64
	thorough    bool
	redisServer string
	profile     string
	write       string
	against     string // the commit that stands for the release

	releaseProgram string // this program, built against the release
}

var errNothingToRun = errors.New("none of those systems does that work; see -help")

// scaled applies -size to a count.
func (o options) scaled(n int) int { return max(1, int(float64(n)*o.size)) }

func main() {
	system.RunIfChild()

	o := options{works: works, systems: system.All}
	choose(&o.works, "work", func(w *work) string { return w.name })
	choose(&o.systems, "systems", func(s *system.System) string { return s.Name })
	flag.IntVar(&o.runs, "runs", 3, "runs of each system on each work")
	flag.Float64Var(&o.size, "size", 1, "multiply events, keys and durations by this; targets are judged only at 1")
	flag.BoolVar(&o.thorough, "thorough", false, "repeat everything, and let slow peers send their whole load")
	flag.StringVar(&o.redisServer, "redis-server", "redis-server", "the Redis or Valkey `program`")
	flag.StringVar(&o.profile, "profile", "", "write each Go process's CPU profile, and Redis's command statistics, to this `directory`")
	flag.StringVar(&o.write, "write", "", "replace the figures in README.md and bench.svg under this `directory`")
	flag.StringVar(&o.against, "against", releaseCommit, "the `commit` that runs as the release")
	flag.Parse()

	if err := run(o); err != nil {
		fmt.Fprintln(os.Stderr, "bench:", err)
		os.Exit(1)
	}
}

func run(o options) error {
	if err := o.check(); err != nil {
		return err
	}
	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	defer stop()

	dir, err := os.MkdirTemp("", "settle-bench-")
	if err != nil {
		return err
	}
	defer os.RemoveAll(dir)
	if err := o.prepareRelease(ctx, dir, os.Stderr); err != nil {
		return err
	}

	setting := describeSetting(ctx, o)
	scores, err := runRounds(ctx, o, os.Stderr)
	if len(scores) == 0 {
		return err
	}
	sections := report(scores, o, setting)
	for _, s := range sections {
		fmt.Println(s.text)
	}
	if err != nil || o.write == "" {
		return err
	}
	return writeDocs(o.write, sections, chart(scores))
}

// check finds, before the first run, what would fail a later one.
func (o options) check() error {
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("unexpected argument %q; see -help", flag.Arg(0))
	case o.runs < 1:
		return errors.New("-runs must be at least 1")
	case !(o.size > 0 && o.size <= 10):
		return errors.New("-size must be above 0 and at most 10")
	}
	chosen := o.chosen()
	if len(chosen) == 0 {
		return errNothingToRun
	}
	if slices.ContainsFunc(chosen, func(s *system.System) bool { return s.Migrate != nil }) {
		if _, err := postgresBin(); err != nil {
			return err
		}
	}
	if _, err := os.Stat(bullMQManifest); err != nil && slices.ContainsFunc(chosen, needsNode) {
		return errors.New(`BullMQ is not installed; run "npm ci --prefix bullmq" in bench, or leave bullmq and bullmq-priority out of -systems`)
	}
	if o.write != "" {
		if _, err := spliced(o.write, report(nil, o, "")); err != nil {
			return err
		}
	}
	if o.profile != "" {
		return os.MkdirAll(o.profile, 0o755)
	}
	return nil
}

func needsNode(s *system.System) bool { return s.Script != "" }

// chosen lists the systems that will run, once for each of their works.
func (o options) chosen() (systems []*system.System) {
	for _, w := range o.works {
		systems = append(systems, o.systemsOf(w)...)
	}
	return systems
}

func (o options) systemsOf(w *work) []*system.System {
	return slices.DeleteFunc(slices.Clone(w.systems), func(s *system.System) bool { return !slices.Contains(o.systems, s) })
}

// choose defines a flag that narrows *list to the items that it names.
func choose[T any](list *[]T, flagName string, name func(T) string) {
	all := *list
	var names []string
	for _, item := range all {
		names = append(names, name(item))
	}
	flag.Func(flagName, "only these `names`, with commas between: "+strings.Join(names, ", "), func(value string) error {
		wanted := strings.Split(strings.ToLower(strings.ReplaceAll(value, " ", "")), ",")
		for _, one := range wanted {
			if !slices.Contains(names, one) {
				return fmt.Errorf("%q is none of %s", one, strings.Join(names, ", "))
			}
		}
		*list = slices.DeleteFunc(slices.Clone(all), func(item T) bool { return !slices.Contains(wanted, name(item)) })
		return nil
	})
}
