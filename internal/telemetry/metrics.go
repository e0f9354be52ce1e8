// Package telemetry gives the daemon its Prometheus metrics and its OpenTelemetry
// traces. It stands apart so that the libraries depend on neither.
package telemetry

import (
	"net/http"

	"github.com/prometheus/client_golang/prometheus"
	"github.com/prometheus/client_golang/prometheus/collectors"
	"github.com/prometheus/client_golang/prometheus/promauto"
	"github.com/prometheus/client_golang/prometheus/promhttp"
	"github.com/rs/zerolog"

	"github.com/settle/settle/internal/ops"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/server"
	"github.com/settle/settle/worker"
)

// Bounds of the histograms' buckets, in seconds.
var (
	durationBuckets  = []float64{.001, .0025, .005, .01, .025, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300}
	stalenessBuckets = []float64{.01, .05, .1, .25, .5, 1, 2.5, 5, 10, 30, 60, 300, 900, 3600}
)

// Metrics count one process's work, and read the fleet's state at each scrape.
type Metrics struct {
	registry                                      *prometheus.Registry
	events, rejected, rebuilds, leasesLost, reads *prometheus.CounterVec
	duration, staleness                           *prometheus.HistogramVec
	watchers                                      *prometheus.GaugeVec
}

// NewMetrics returns the metrics of a process that handles the named aggregates.
func NewMetrics(s *store.Store, aggregates []string, log zerolog.Logger) *Metrics {
	registry := prometheus.NewRegistry()
	registry.MustRegister(
		collectors.NewGoCollector(),
		collectors.NewProcessCollector(collectors.ProcessCollectorOpts{}),
		fleetCollector{ops.New(s), log},
	)
	auto, byAggregate := promauto.With(registry), []string{"aggregate"}
	counter := func(name, help string, labels ...string) *prometheus.CounterVec {
		return auto.NewCounterVec(prometheus.CounterOpts{Name: "settle_" + name, Help: help}, append(byAggregate, labels...))
	}
	histogram := func(name, help string, buckets []float64) *prometheus.HistogramVec {
		return auto.NewHistogramVec(prometheus.HistogramOpts{Name: "settle_" + name, Help: help, Buckets: buckets}, byAggregate)
	}
	m := &Metrics{
		registry:   registry,
		events:     counter("events_total", "Events that this process accepted from the stream."),
		rejected:   counter("events_rejected_total", "Events that this process refused."),
		rebuilds:   counter("rebuilds_total", "Rebuilds that ended in this process.", "outcome"),
		leasesLost: counter("leases_lost_total", "Rebuilds that this process threw away, having lost the lease."),
		reads:      counter("reads_total", "Reads over HTTP.", "result"),
		duration:   histogram("rebuild_duration_seconds", "Run time of the handler.", durationBuckets),
		staleness:  histogram("staleness_seconds", "Time from a burst's oldest event to its commit.", stalenessBuckets),
		watchers:   auto.NewGaugeVec(prometheus.GaugeOpts{Name: "settle_watchers", Help: "Open SSE streams."}, byAggregate),
	}

	// A series starts at zero, or increase() would miss its first step.
	for _, name := range aggregates {
		m.events.WithLabelValues(name)
		m.rejected.WithLabelValues(name)
		m.leasesLost.WithLabelValues(name)
		m.duration.WithLabelValues(name)
		m.staleness.WithLabelValues(name)
		m.watchers.WithLabelValues(name)
		for _, result := range []string{"fresh", "stale", "absent", "timeout", "failed", "refused", "error"} {
			m.reads.WithLabelValues(name, result)
		}
		for _, outcome := range []worker.Outcome{worker.Stored, worker.Unchanged, worker.Failed, worker.Fenced, worker.Released} {
			m.rebuilds.WithLabelValues(name, string(outcome))
		}
	}
	return m
}

// Handler answers scrapes.
func (m *Metrics) Handler() http.Handler {
	return promhttp.HandlerFor(m.registry, promhttp.HandlerOpts{ErrorHandling: promhttp.ContinueOnError})
}

// WorkerHooks count a worker's events and rebuilds.
func (m *Metrics) WorkerHooks() worker.Hooks {
	return worker.Hooks{
		Events: func(aggregate string, accepted, rejected int) {
			m.events.WithLabelValues(aggregate).Add(float64(accepted))
			m.rejected.WithLabelValues(aggregate).Add(float64(rejected))
		},
		Rebuild: func(r worker.Report) {
			m.rebuilds.WithLabelValues(r.Aggregate, string(r.Outcome)).Inc()
			m.duration.WithLabelValues(r.Aggregate).Observe(r.Duration.Seconds())
			if r.Staleness > 0 {
				m.staleness.WithLabelValues(r.Aggregate).Observe(r.Staleness.Seconds())
			}
			if r.Outcome == worker.Fenced {
				m.leasesLost.WithLabelValues(r.Aggregate).Inc()
			}
		},
	}
}

// ServerHooks count a server's reads and streams.
func (m *Metrics) ServerHooks() server.Hooks {
	return server.Hooks{
		Read:     func(aggregate, result string) { m.reads.WithLabelValues(aggregate, result).Inc() },
		Watchers: func(aggregate string, delta int) { m.watchers.WithLabelValues(aggregate).Add(float64(delta)) },
	}
}
