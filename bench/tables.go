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

	better direction // if set, Settle is held to the release's figure
	steady bool      // hardly differs from run to run
}

// A direction says which way a figure improves.
type direction int

const (
	higher direction = iota + 1
	lower
)

var (
	eventsColumn      = column{title: "Events sent", measure: func(r result) float64 { return float64(r.events) }, format: count}
	acceptedColumn    = column{title: "Accepted/s", measure: func(r result) float64 { return r.accepted }, format: figure}
	rateColumn        = column{title: "Keys/s", measure: func(r result) float64 { return float64(r.events) / seconds(r) }, format: figure}
	aggregatesColumn  = column{title: "Most aggregates on a master", measure: func(r result) float64 { return float64(r.mostAggregates) }, format: count}
	bothTenantsColumn = column{title: "Seconds for both tenants", measure: seconds, format: figure, better: lower}
	secondsColumn     = column{title: "Seconds", measure: seconds, format: figure}
	rebuildsColumn    = column{title: "Rebuilds", measure: func(r result) float64 { return float64(r.rebuilds) }, format: count, spread: true, workers: true}
	staleColumn       = column{title: "Keys left stale", measure: stale, format: count, spread: true, workers: true}
	medianColumn      = column{title: "Median ms", measure: func(r result) float64 { return r.median }, format: figure}
	earliestColumn    = column{title: "Earliest ms", measure: func(r result) float64 { return r.earliest }, format: figure, spread: true}
	longestWaitColumn = column{title: "Longest wait, ms", measure: func(r result) float64 { return r.longestWait }, format: figure, better: lower, spread: true}
	slowReadColumn    = column{title: "P99 ms", measure: longestWaitColumn.measure, format: figure, better: lower, spread: true}
	workerColumn      = column{title: "Worker's peak MiB", measure: func(r result) float64 { return r.workerBytes / (1 << 20) }, format: figure, better: lower}
	bytesColumn       = column{title: "Redis bytes a key, at rest", measure: func(r result) float64 { return r.bytesPerKey }, format: figure, better: lower, steady: true}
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

func (w *work) allColumns() []column {
	columns := []column{{title: strings.ToUpper(w.unit[:1]) + w.unit[1:], measure: value, format: figure, spread: true, better: w.better}}
	if w.per != "" {
		columns = append(columns, column{title: "Redis µs/" + w.per, measure: redisCPU, format: figure, spread: true, better: lower})
	}
	return append(columns, w.columns...)
}

func workTable(w *work, ran map[*system.System]runs) string {
	columns := w.allColumns()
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
