package main

import (
	"fmt"
	"math"
	"strconv"
	"strings"

	"github.com/dustin/go-humanize"

	"github.com/settle/settle/bench/system"
)

// A column shows one measure of each system's runs.
type column struct {
	title   string
	measure measure
	format  func(float64) string
	spread  bool // show the least and the most beside the median
	workers bool // means nothing for a system that has none
}

var (
	eventsColumn      = column{title: "Events sent", measure: func(r result) float64 { return float64(r.events) }, format: count}
	acceptedColumn    = column{title: "Accepted/s", measure: func(r result) float64 { return r.accepted }, format: figure}
	secondsColumn     = column{title: "Seconds", measure: seconds, format: figure}
	rebuildsColumn    = column{title: "Rebuilds", measure: func(r result) float64 { return float64(r.rebuilds) }, format: count, spread: true, workers: true}
	staleColumn       = column{title: "Keys left stale", measure: stale, format: count, spread: true, workers: true}
	medianColumn      = column{title: "Median ms", measure: func(r result) float64 { return r.median }, format: figure}
	earliestColumn    = column{title: "Earliest ms", measure: func(r result) float64 { return r.earliest }, format: figure, spread: true}
	longestWaitColumn = column{title: "Longest wait, ms", measure: func(r result) float64 { return r.longestWait }, format: figure, spread: true}
	workerColumn      = column{title: "Worker's peak MiB", measure: func(r result) float64 { return r.workerBytes / (1 << 20) }, format: figure}
	bytesColumn       = column{title: "Redis bytes a key, at rest", measure: func(r result) float64 { return r.bytesPerKey }, format: figure}
	peakColumn        = column{title: "At the peak", measure: func(r result) float64 { return r.peakPerKey }, format: figure}
)

func (c column) cell(rs runs) string {
	median, least, most := c.format(rs.median(c.measure)), c.format(rs.least(c.measure)), c.format(rs.most(c.measure))
	if !c.spread || least == most {
		return median
	}
	return fmt.Sprintf("%s (%s to %s)", median, least, most)
}

func workTables(all scores) string {
	var tables []string
	for _, w := range works {
		if all[w] != nil {
			tables = append(tables, workTable(w, all[w]))
		}
	}
	return strings.Join(tables, "\n")
}

func workTable(w *work, ran map[*system.System]runs) string {
	columns := []column{{title: strings.ToUpper(w.unit[:1]) + w.unit[1:], measure: value, format: figure, spread: true}}
	if w.per != "" {
		columns = append(columns, column{title: "Redis µs/" + w.per, measure: redisCPU, format: figure})
	}
	columns = append(columns, w.columns...)

	var b strings.Builder
	fmt.Fprintf(&b, "### %s\n\n", w.title)
	titles := []string{"`" + w.name + "`"}
	for _, c := range columns {
		titles = append(titles, c.title)
	}
	header(&b, 1, append(titles, "Runs")...)
	for _, s := range w.systems {
		if ran[s] == nil {
			continue
		}
		cells := []string{s.Label}
		for _, c := range columns {
			if c.workers && !s.Works() {
				cells = append(cells, "")
			} else {
				cells = append(cells, c.cell(ran[s]))
			}
		}
		row(&b, append(cells, strconv.Itoa(len(ran[s])))...)
	}
	return b.String()
}

// header starts a table whose first columns hold text, and the others numbers.
func header(b *strings.Builder, textColumns int, titles ...string) {
	row(b, titles...)
	fmt.Fprintf(b, "|%s%s\n", strings.Repeat("---|", textColumns), strings.Repeat("--:|", len(titles)-textColumns))
}

func row(b *strings.Builder, cells ...string) { fmt.Fprintf(b, "| %s |\n", strings.Join(cells, " | ")) }

// figure rounds a measurement to three digits; the fourth would be noise.
func figure(n float64) string {
	rounded, _ := strconv.ParseFloat(strconv.FormatFloat(n, 'e', 2, 64), 64)
	return humanize.Commaf(rounded)
}

func count(n float64) string { return humanize.Comma(int64(math.Round(n))) }
