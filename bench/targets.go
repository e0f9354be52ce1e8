package main

import (
	"fmt"
	"strings"

	"github.com/settle/settle/bench/system"
)

// A target is something that Settle aims for.
type target struct {
	work, goal string
	judge      judge
}

// A judge says what was measured, which is nothing if the runs it needs are missing.
type judge func(all scores) (measured string, met bool)

var targets = []target{
	{"Storm, in batches", "3 × the best durable peer, with 1,000 rebuilds", both(ahead(storm, system.Settle, 3), oncePerKey(system.Settle))},
	{"The same, fed by plain XADD", "the same", both(ahead(storm, system.SettleXADD, 3), oncePerKey(system.SettleXADD))},
	{"Storm from 32 callers", "1.5 × the best durable peer", ahead(singly, system.Settle, 1.5)},
	{"Draining 1 million events", "as fast as XADD alone", ratio(drain, system.SettleXADD, system.XADD, 1)},
	{"20,000 distinct keys", "1.5 × the best durable peer", ahead(distinct, system.Settle, 1.5)},
	{"Redis CPU for each of those", "0.75 × that of the cheapest durable peer on Redis", frugal},
	{"Lateness, light load", "p99 under 5 ms, never early", both(under(late, value, 5, "ms"), neverEarly(late))},
	{"Lateness beside a storm", "p99 under 50 ms, never early", both(under(neighbour, value, 50, "ms"), neverEarly(neighbour))},
	{"A small tenant beside a backlog", "p99 within two rebuilds (200 ms), never early", both(under(tenants, value, millis(2*tenantRebuild), "ms"), neverEarly(tenants))},
	{"Keys changed during their rebuild", "0 stale", noneStale},
	{"Lock and release", "0.9 × the best peer", ahead(lock, system.Settle, 0.9)},
	{"Lock hand-over", "3 × the best peer", ahead(handOver, system.Settle, 3)},
	{"Ten times the events", "at most 12 × the time", linear(drainTenth, drain, system.SettleXADD)},
	{"Ten times the keys", "at most 12 × the time", linear(keysTenth, keys, system.Settle)},
	{"A worker, at 1 million keys", "under 128 MiB", under(keys, workerColumn.measure, 128, "MiB")},
	{"Redis, at 1 million keys", "under 650 bytes a key beside its value", under(keys, bytesColumn.measure, 650, "bytes")},
	{"Every row, beside the release", "none worse beyond its noise", noRowWorse},
	{"Redis CPU at light load", "at most 0.75 × the release's", cheaperThanRelease(late, 0.75)},
}

func both(first, second judge) judge {
	return func(all scores) (string, bool) {
		a, aMet := first(all)
		b, bMet := second(all)
		if a == "" || b == "" {
			return "", false
		}
		return a + "; " + b, aMet && bMet
	}
}

// unlessStale fails a verdict if any of Settle's runs left a key stale.
func unlessStale(rs runs, measured string, met bool) (string, bool) {
	if n := rs.most(stale); n > 0 {
		return fmt.Sprintf("%s, with %s stale", measured, count(n)), false
	}
	return measured, met
}

func ahead(w *work, subject *system.System, times float64) judge {
	return func(all scores) (string, bool) { return ratio(w, subject, all.bestPeer(w), times)(all) }
}

func ratio(w *work, subject, other *system.System, times float64) judge {
	return func(all scores) (string, bool) {
		ours, theirs := all[w][subject], all[w][other]
		if ours == nil || theirs == nil {
			return "", false
		}
		got := ours.median(value) / theirs.median(value)
		return unlessStale(ours, fmt.Sprintf("%.2f × %s", got, other.Label), got >= times)
	}
}

func oncePerKey(subject *system.System) judge {
	return func(all scores) (string, bool) {
		ours := all[storm][subject]
		if ours == nil {
			return "", false
		}
		extra := ours.most(func(r result) float64 { return float64(r.rebuilds - r.keys) })
		return rebuildsColumn.cell(ours) + " rebuilds", extra == 0
	}
}

// frugal compares with the cheapest peer. River is left out: its cost is in PostgreSQL.
func frugal(all scores) (string, bool) {
	ours, ran := all[distinct][system.Settle], all[distinct]
	var best *system.System
	for _, s := range distinct.systems {
		if s.Kind == system.Peer && s.Migrate == nil && ran[s] != nil && (best == nil || ran[s].median(redisCPU) < ran[best].median(redisCPU)) {
			best = s
		}
	}
	if ours == nil || best == nil {
		return "", false
	}
	got, limit := ours.median(redisCPU), ran[best].median(redisCPU)
	return unlessStale(ours, fmt.Sprintf("%s µs against %s for %s", figure(got), figure(limit), best.Label), got <= 0.75*limit)
}

func under(w *work, m measure, limit float64, unit string) judge {
	return func(all scores) (string, bool) {
		ours := all[w][system.Settle]
		if ours == nil {
			return "", false
		}
		return unlessStale(ours, figure(ours.median(m))+" "+unit, ours.median(m) < limit)
	}
}

func neverEarly(w *work) judge {
	return func(all scores) (string, bool) {
		ours := all[w][system.Settle]
		if ours == nil {
			return "", false
		}
		earliest := ours.least(earliestColumn.measure)
		return "earliest " + figure(earliest) + " ms", earliest >= 0
	}
}

func noneStale(all scores) (string, bool) {
	ours := all[midRebuild][system.Settle]
	if ours == nil {
		return "", false
	}
	return count(ours.most(stale)) + " stale", ours.most(stale) == 0
}

func linear(tenth, whole *work, subject *system.System) judge {
	return func(all scores) (string, bool) {
		small, large := all[tenth][subject], all[whole][subject]
		if small == nil || large == nil {
			return "", false
		}
		got := large.median(seconds) / small.median(seconds)
		return unlessStale(large, fmt.Sprintf("%.1f ×", got), got <= 12)
	}
}

func targetTable(all scores, o options) string {
	if o.size != 1 {
		return fmt.Sprintf("No target is judged: this run had %g times the stated sizes.\n", o.size)
	}
	var b strings.Builder
	header(&b, 4, "Work", "Target", "Measured", "Verdict")
	for _, t := range targets {
		switch measured, met := t.judge(all); {
		case measured == "":
		case met:
			row(&b, t.work, t.goal, measured, "met")
		default:
			row(&b, t.work, t.goal, measured, "**missed**")
		}
	}
	return b.String()
}
