package demo

import (
	"fmt"
	"strings"

	"github.com/settle/settle/internal/base/text"
)

const (
	topTen    = 10
	nameWidth = 22
)

// A style is the parameter of an ANSI SGR sequence.
type style int

const (
	bold  style = 1
	faint style = 2
	red   style = 31
	green style = 32
	cyan  style = 36
)

func (v *view) paint(s style, words string) string {
	if !v.colour {
		return words
	}
	return fmt.Sprintf("\x1b[%dm%s\x1b[0m", s, words)
}

// table returns the top ten players and teams side by side, in 80 columns.
func (v *view) table() []string {
	const heading = " # %-*s first  score"
	lines := []string{v.paint(faint, fmt.Sprintf(heading+"   "+heading, nameWidth, "player", nameWidth, "team"))}
	users, teams := v.board(userLeaderboard), v.board(teamLeaderboard)
	for i := range topTen {
		lines = append(lines, strings.TrimRight(v.entry(users, i)+"   "+v.entry(teams, i), " "))
	}
	return lines
}

func (v *view) entry(board []standing, i int) string {
	var rank, name, firsts, score string
	if i < len(board) {
		s := board[i]
		rank, name, score = fmt.Sprint(s.Rank), text.Printable(s.Name), comma(s.Score)
		if s.Firsts > 0 {
			firsts = fmt.Sprintf("*%d", s.Firsts)
		}
	}
	return fmt.Sprintf("%2s %-*.*s %s %s", rank, nameWidth, nameWidth, name,
		v.paint(red, fmt.Sprintf("%5s", firsts)), v.paint(bold, fmt.Sprintf("%6s", score)))
}

func (v *view) counts(a activity) string {
	return fmt.Sprintf("%3d s  %s events  %s rebuilds", a.Seconds,
		v.paint(bold, fmt.Sprintf("%6s", comma(a.Events))), v.paint(bold, fmt.Sprintf("%3s", comma(a.Rebuilds))))
}

// progress is the line that stands for a frame where there is no terminal.
func (v *view) progress(a activity) string {
	line := v.counts(a)
	if users := v.board(userLeaderboard); len(users) > 0 {
		line += fmt.Sprintf("  %s leads with %s", text.Printable(users[0].Name), comma(users[0].Score))
	}
	return line
}

func (v *view) workers(a activity) string {
	styles := map[string]style{idle: faint, rebuilding: green, killed: red}
	var parts []string
	for _, w := range a.Workers {
		parts = append(parts, w.Name+" "+v.paint(styles[w.State], fmt.Sprintf("%-*s", len(rebuilding), w.State)))
	}
	return strings.Join(parts, "   ")
}
