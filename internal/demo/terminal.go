package demo

import (
	"context"
	"encoding/json"
	"fmt"
	"io"
	"math"
	"os"
	"slices"
	"strings"
	"sync"
	"time"

	"golang.org/x/term"

	"github.com/settle/settle/client"
	"github.com/settle/settle/internal/base/text"
	"github.com/settle/settle/internal/base/wake"
)

const frameTime = 125 * time.Millisecond

// A view shows the contest on a terminal, redrawn in place, or else as plain lines.
type view struct {
	out     io.Writer
	tty     *os.File // nil if out is no terminal
	colour  bool
	intro   []string
	address string // the line of the intro that must stay in sight
	drawn   int    // lines of the frame on screen

	mu     sync.Mutex
	boards map[string][]standing
}

func newView(out io.Writer, url string, duration time.Duration) *view {
	v := &view{out: out, boards: map[string][]standing{}}
	if file, ok := out.(*os.File); ok && term.IsTerminal(int(file.Fd())) && os.Getenv("TERM") != "dumb" {
		v.tty, v.colour = file, os.Getenv("NO_COLOR") == ""
	}
	ending := "Runs until Ctrl-C."
	if duration > 0 {
		ending = fmt.Sprintf("Ends after %v. To keep it running until Ctrl-C, add --duration 0.", duration)
	}
	v.address = "Scoreboard: " + v.paint(cyan, url)
	v.intro = []string{
		v.paint(bold, "Settle demo") + ": a capture-the-flag contest on embedded Redis and SQLite",
		v.address,
		v.paint(faint, ending),
		"",
	}
	return v
}

// watch keeps the leaderboards current, as any subscriber would.
func (v *view) watch(ctx context.Context, c *client.Client) error {
	keys := []client.Ref{{Aggregate: userLeaderboard}, {Aggregate: teamLeaderboard}}
	for update, err := range c.WatchKeys(ctx, keys, client.WithValues()) {
		if ctx.Err() != nil {
			break
		}
		var board []standing
		if err == nil {
			err = json.Unmarshal(update.Data, &board)
		}
		if err != nil {
			return fmt.Errorf("watching the leaderboards: %w", err)
		}
		v.mu.Lock()
		v.boards[update.Aggregate] = board[:min(len(board), topTen)]
		v.mu.Unlock()
	}
	return nil
}

func (v *view) board(aggregate string) []standing {
	v.mu.Lock()
	defer v.mu.Unlock()
	return v.boards[aggregate]
}

// show shows the activity until ctx ends, and leaves the top ten on screen.
func (v *view) show(ctx context.Context, now func() activity) error {
	if v.tty == nil {
		return v.showLines(ctx, now)
	}
	for range wake.Every(ctx, frameTime) {
		if err := v.redraw(v.frame(now(), v.room())); err != nil {
			return err
		}
	}
	if err := v.redraw(nil); err != nil {
		return err
	}
	return v.print(slices.Concat(v.intro, v.table(), []string{""})...)
}

func (v *view) showLines(ctx context.Context, now func() activity) error {
	if err := v.print(v.intro...); err != nil {
		return err
	}
	for sleep(ctx, time.Second) {
		if err := v.print(v.progress(now())); err != nil {
			return err
		}
	}
	return v.print(slices.Concat([]string{""}, v.table(), []string{""})...)
}

// room is how many lines a frame may have. One that scrolled could not be found again.
func (v *view) room() int {
	if _, height, err := term.GetSize(int(v.tty.Fd())); err == nil && height > 0 {
		return height - 1 // the cursor has the last
	}
	return math.MaxInt
}

// frame returns at most room lines. The table gives way first, and the address last.
func (v *view) frame(a activity, room int) []string {
	table := v.table()
	status := []string{"", v.workers(a), v.counts(a), v.paint(faint, text.Printable(a.News))}
	if rows := room - len(v.intro) - len(status); rows > 1 {
		return slices.Concat(v.intro, table[:min(rows, len(table))], status)
	}
	least := []string{v.address, v.counts(a), v.workers(a)}
	return least[:min(room, len(least))]
}

func (v *view) print(lines ...string) error {
	_, err := io.WriteString(v.out, strings.Join(lines, "\n")+"\n")
	return err
}

// redraw replaces the last frame in one write. Long lines are cut, so that each
// takes one row. The terminal is left in its usual modes, whenever the process may end.
func (v *view) redraw(lines []string) error {
	const noWrap, wrap, clearLine, clearBelow = "\x1b[?7l", "\x1b[?7h", "\x1b[2K", "\x1b[J"
	var frame strings.Builder
	frame.WriteString(noWrap + "\r")
	if v.drawn > 0 {
		fmt.Fprintf(&frame, "\x1b[%dA", v.drawn)
	}
	for _, line := range lines {
		frame.WriteString(clearLine + line + "\n")
	}
	v.drawn = len(lines)
	_, err := io.WriteString(v.out, frame.String()+clearBelow+wrap)
	return err
}
