package demo

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net"
	"strings"
	"time"

	"github.com/dustin/go-humanize"
	"golang.org/x/sync/errgroup"

	"github.com/settle/settle/internal/base/text"
)

// Run lets the players play for duration, or if that is 0 until ctx ends. It
// shows the contest on out, and serves its page on listener. However the play
// ends, Run then compares every stored value with a direct query.
func (d *Demo) Run(ctx context.Context, listener net.Listener, duration time.Duration, out io.Writer) (Summary, error) {
	// The page and the terminal outlast the play, to show its last rebuilds.
	showCtx, endShow := context.WithCancel(context.WithoutCancel(ctx))
	defer endShow()
	show, showCtx := errgroup.WithContext(showCtx)
	v := newView(out, "http://"+listener.Addr().String(), duration)
	show.Go(func() error { return d.Serve(showCtx, listener) })
	show.Go(func() error { return v.watch(showCtx, d.client) })
	show.Go(func() error { return v.show(showCtx, d.activity) })

	playCtx, endPlay := context.WithCancel(ctx)
	defer endPlay()
	context.AfterFunc(showCtx, endPlay) // it failed
	if duration > 0 {
		d.audience.announceEnd(time.Now().Add(duration))
		defer time.AfterFunc(duration, endPlay).Stop()
	}
	started := time.Now()
	err := d.Contest.play(playCtx)
	summary := Summary{Seconds: time.Since(started).Round(100 * time.Millisecond).Seconds()}
	if err == nil {
		summary.Values, err = d.End(showCtx)
	}
	endShow()
	err = errors.Join(err, show.Wait())

	last := d.activity()
	summary.Counts, summary.Actions = last.Counts, last.Actions
	return summary, err
}

// End ends the contest, compares every stored value with a direct query, and
// gives the open pages time to fetch the final board. Only that wait heeds ctx.
func (d *Demo) End(ctx context.Context) ([]Comparison, error) {
	comparisons, err := d.finish(context.WithoutCancel(ctx))
	if err == nil {
		d.audience.dismiss(ctx)
	}
	return comparisons, err
}

// A Summary is how a run went.
type Summary struct {
	Seconds float64 `json:"seconds"`
	Counts
	Actions map[string]int `json:"actions"` // by reason
	Values  []Comparison   `json:"values"`
}

// Err returns an error if any stored value differs from its query.
func (s Summary) Err() error {
	var stale []string
	for _, value := range s.Values {
		if value.Difference != "" {
			stale = append(stale, value.Aggregate)
		}
	}
	if stale != nil {
		return fmt.Errorf("%d of %d stored values are stale: %s", len(stale), len(s.Values), strings.Join(stale, ", "))
	}
	return nil
}

// String returns the lines that end a run.
func (s Summary) String() string {
	var b strings.Builder
	fmt.Fprintf(&b, "In %g s, %s events caused %s rebuilds.\n", s.Seconds, comma(s.Events), comma(s.Rebuilds))
	b.WriteString("Each stored value against a direct query, with the workers stopped:\n")
	for _, value := range s.Values {
		verdict := "same"
		if value.Difference != "" {
			verdict = "DIFFERENT: " + text.Printable(value.Difference)
		}
		fmt.Fprintf(&b, "  %-16s %4d rows  %s\n", value.Aggregate, value.Rows, verdict)
	}
	if s.Err() == nil {
		b.WriteString("No stale value.\n")
	}
	return b.String()
}

func comma(n int) string { return humanize.Comma(int64(n)) }
