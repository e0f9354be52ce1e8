package telemetry

import (
	"context"
	"math"
	"time"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/rs/zerolog"

	"github.com/settle/settle/internal/ops"
	"github.com/settle/settle/internal/store/fleet"
)

// statusTimeout leaves a scrape time to answer while Redis hangs.
const statusTimeout = 2 * time.Second

// A gauge reads one figure of a T.
type gauge[T any] struct {
	desc *prometheus.Desc
	read func(T) float64
}

func aggregateGauge(name, help string, read func(ops.Aggregate) float64) gauge[ops.Aggregate] {
	return gauge[ops.Aggregate]{prometheus.NewDesc("settle_"+name, help, []string{"aggregate"}, nil), read}
}

var aggregateGauges = []gauge[ops.Aggregate]{
	aggregateGauge("backlog_events", "Events that no worker has read yet, fleet-wide.",
		func(a ops.Aggregate) float64 { return float64(a.Backlog) }),
	aggregateGauge("pending_keys", "Stale keys, fleet-wide.",
		func(a ops.Aggregate) float64 { return float64(a.Pending) }),
	aggregateGauge("runnable_keys", "Keys that are due and wait only for a free slot, fleet-wide.",
		func(a ops.Aggregate) float64 { return float64(a.Runnable) }),
	aggregateGauge("running_keys", "Rebuilds under way, fleet-wide.",
		func(a ops.Aggregate) float64 { return float64(a.Running) }),
	aggregateGauge("active_keys", "Keys that are being rebuilt or wait only for a free slot, fleet-wide. Scale on this.",
		func(a ops.Aggregate) float64 { return float64(a.Running + a.Runnable) }),
	aggregateGauge("failing_keys", "Keys in retry or parked, fleet-wide.",
		func(a ops.Aggregate) float64 { return float64(a.Failing) }),
	aggregateGauge("oldest_wait_seconds", "Age of the oldest event that no rebuild covers, fleet-wide.",
		func(a ops.Aggregate) float64 { return float64(a.OldestWait) }),
	aggregateGauge("unproved_seconds", "How long ago the aggregate was last proved to miss no change, once that is past its max_lag; else 0.",
		unprovedSeconds),
	aggregateGauge("unchanged_ratio", "The share of the last hour or two's rebuilds that changed nothing, fleet-wide.",
		func(a ops.Aggregate) float64 { return a.Waste.Share() }),
	aggregateGauge("workers", "Live workers that handle the aggregate.",
		func(a ops.Aggregate) float64 { return float64(a.Workers) }),
	aggregateGauge("paused", "1 if the aggregate is paused.",
		func(a ops.Aggregate) float64 { return oneIf(a.Paused) }),
}

var (
	routeGauges  = feedGauges("route", "messages")
	outboxGauges = append(feedGauges("outbox", "rows"), gauge[ops.Feed]{
		prometheus.NewDesc("settle_outbox_gaps", "Ways in which a change can pass the outbox by, such as a disabled trigger.", []string{"outbox"}, nil),
		func(f ops.Feed) float64 { return float64(len(f.Gaps)) },
	})
	slotGauges = []gauge[*fleet.Slot]{
		{prometheus.NewDesc("settle_outbox_slot_lag_bytes", "PostgreSQL's log that is yet to be read.", []string{"outbox"}, nil),
			func(s *fleet.Slot) float64 { return float64(s.Lag) }},
		{prometheus.NewDesc("settle_outbox_slot_held_bytes", "The log that PostgreSQL keeps for the replication slot.", []string{"outbox"}, nil),
			func(s *fleet.Slot) float64 { return float64(s.Held) }},
	}
	audits = prometheus.NewDesc("settle_audits_total", "Keys that audits have checked, fleet-wide.", []string{"aggregate", "result"}, nil)
	wasted = prometheus.NewDesc("settle_unchanged_rebuilds", "Those of the last hour or two that came of the table or reason behind most of them, fleet-wide.",
		[]string{"aggregate", "cause"}, nil)
	redisUp = prometheus.NewDesc("settle_redis_up", "1 if this scrape could read the fleet's state from Redis.", nil, nil)
)

func feedGauges(kind, unit string) []gauge[ops.Feed] {
	desc := func(name, help string) *prometheus.Desc {
		return prometheus.NewDesc("settle_"+kind+"_"+name, help, []string{kind}, nil)
	}
	return []gauge[ops.Feed]{
		{desc("lag_"+unit, "The "+unit+" that wait to become invalidations."),
			func(f ops.Feed) float64 { return ifMeasured(f, float64(f.Lag)) }},
		{desc("oldest_wait_seconds", "Age of the oldest of the "+unit+" that wait."),
			func(f ops.Feed) float64 { return ifMeasured(f, float64(f.OldestWait)) }},
		{desc("failing", "1 if the "+kind+" reports an error."),
			func(f ops.Feed) float64 { return oneIf(f.Error != "") }},
	}
}

func ifMeasured(f ops.Feed, figure float64) float64 {
	if f.LagUnknown {
		return math.NaN()
	}
	return figure
}

// unprovedSeconds leaves out doubts about single keys. The source whose keys are stale has gauges of its own.
func unprovedSeconds(a ops.Aggregate) float64 {
	if a.Unproved == nil || a.Unproved.Keys > 0 {
		return 0
	}
	return float64(a.Unproved.Seconds)
}

func oneIf(condition bool) float64 {
	if condition {
		return 1
	}
	return 0
}

// fleetCollector reads the fleet's gauges at each scrape. What it cannot read it
// leaves out, since a zero would tell an autoscaler that all is well.
type fleetCollector struct {
	fleet ops.Fleet
	log   zerolog.Logger
}

func (fleetCollector) Describe(descs chan<- *prometheus.Desc) {
	descs <- redisUp
	descs <- audits
	descs <- wasted
	describe(descs, aggregateGauges)
	describe(descs, routeGauges)
	describe(descs, outboxGauges)
	describe(descs, slotGauges)
}

func (c fleetCollector) Collect(metrics chan<- prometheus.Metric) {
	ctx, cancel := context.WithTimeout(context.Background(), statusTimeout)
	defer cancel()
	status, err := c.fleet.Status(ctx)
	if err != nil {
		c.log.Debug().Err(err).Msg("a scrape could not read the fleet's state") // the worker reports an outage
	}
	metrics <- prometheus.MustNewConstMetric(redisUp, prometheus.GaugeValue, oneIf(err == nil))
	for _, aggregate := range status.Aggregates {
		if aggregate.Error == "" {
			collect(metrics, aggregateGauges, aggregate, aggregate.Name)
			collectAudits(metrics, aggregate)
		}
		if w := aggregate.Waste; w != nil {
			metrics <- prometheus.MustNewConstMetric(wasted, prometheus.GaugeValue, float64(w.ByCause), aggregate.Name, w.Cause)
		}
	}
	for _, route := range status.Routes {
		collect(metrics, routeGauges, route, route.Name)
	}
	for _, outbox := range status.Outboxes {
		collect(metrics, outboxGauges, outbox, outbox.Name)
		if outbox.Slot != nil {
			collect(metrics, slotGauges, outbox.Slot, outbox.Name)
		}
	}
}

// collectAudits counts wrong keys from zero even before any audit, or increase() would miss what the first one finds.
func collectAudits(metrics chan<- prometheus.Metric, aggregate ops.Aggregate) {
	results, counts := []string{"wrong"}, map[string]int64{}
	if aggregate.Audit != nil {
		results, counts = append(results, "right", "unstable", "skipped", "failed"), aggregate.Audit.Results
	}
	for _, result := range results {
		metrics <- prometheus.MustNewConstMetric(audits, prometheus.CounterValue, float64(counts[result]), aggregate.Name, result)
	}
}

func describe[T any](descs chan<- *prometheus.Desc, gauges []gauge[T]) {
	for _, g := range gauges {
		descs <- g.desc
	}
}

func collect[T any](metrics chan<- prometheus.Metric, gauges []gauge[T], of T, label string) {
	for _, g := range gauges {
		metric, err := prometheus.NewConstMetric(g.desc, prometheus.GaugeValue, g.read(of), label)
		if err != nil {
			metric = prometheus.NewInvalidMetric(g.desc, err)
		}
		metrics <- metric
	}
}
