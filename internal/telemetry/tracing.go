package telemetry

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"os"
	"slices"
	"strings"
	"time"

	"github.com/rs/zerolog"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/propagation"
	"go.opentelemetry.io/otel/sdk/resource"
	sdktrace "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"

	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/base/text"
)

const (
	scope        = "github.com/settle/settle"
	traceParent  = "traceparent"
	flushTimeout = 3 * time.Second // fits between the drain's end and Kubernetes' SIGKILL
	maxErrorLen  = 1024
)

// Tracing exports one span for each rebuild, over OTLP/HTTP. The zero Tracing is off.
type Tracing struct{ provider *sdktrace.TracerProvider }

// StartTracing follows the process's OTEL_* variables. Tracing is off unless they
// name an OTLP endpoint or exporter. It sets OpenTelemetry's global error handler.
func StartTracing(ctx context.Context, version string, log zerolog.Logger) (Tracing, error) {
	wanted, err := tracingWanted()
	if err != nil {
		// Platforms inject these variables into every process, so this must not stop one.
		log.Warn().Err(err).Msg("tracing is off")
	}
	if !wanted {
		return Tracing{}, nil
	}
	seldom := log.Sample(&zerolog.BurstSampler{Burst: 3, Period: time.Minute})
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { seldom.Warn().Err(err).Msg("tracing failed") }))

	service, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", "settle"), attribute.String("service.version", version)),
		resource.WithHost(), resource.WithTelemetrySDK(), resource.WithFromEnv())
	if err != nil {
		otel.Handle(err) // service holds what could be read
	}
	exporter, err := otlptracehttp.New(ctx)
	if err != nil {
		return Tracing{}, fmt.Errorf("the OTEL_EXPORTER_OTLP_* variables: %w", err)
	}
	return Tracing{sdktrace.NewTracerProvider(sdktrace.WithBatcher(exporter), sdktrace.WithResource(service))}, nil
}

// tracingWanted reads the variables that the Go SDK leaves to its caller.
func tracingWanted() (bool, error) {
	get := func(name string) string { return strings.ToLower(strings.TrimSpace(os.Getenv(name))) }
	var (
		exporter = get("OTEL_TRACES_EXPORTER")
		endpoint = cmp.Or(get("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT"), get("OTEL_EXPORTER_OTLP_ENDPOINT"))
		protocol = cmp.Or(get("OTEL_EXPORTER_OTLP_TRACES_PROTOCOL"), get("OTEL_EXPORTER_OTLP_PROTOCOL"), "http/protobuf")
	)
	switch {
	case get("OTEL_SDK_DISABLED") == "true", exporter == "none", exporter == "" && endpoint == "":
		return false, nil
	case exporter != "" && !slices.Contains(strings.Fields(strings.ReplaceAll(exporter, ",", " ")), "otlp"):
		return false, fmt.Errorf("OTEL_TRACES_EXPORTER is %.40q; write otlp or none", exporter)
	case protocol != "http/protobuf" && protocol != "http/json":
		return false, fmt.Errorf("the OTLP protocol is %.40q; set OTEL_EXPORTER_OTLP_TRACES_PROTOCOL to http/protobuf or http/json, and name the collector's HTTP port", protocol)
	}
	return true, nil
}

// Wrap runs each of next's rebuilds in a span. A burst has many causes, so the
// span starts a trace of its own and links to theirs. next gets the span as its
// only TraceParent, to pass on.
func (t Tracing) Wrap(next handlers.Handler) handlers.Handler {
	if t.provider == nil {
		return next
	}
	batch := handlers.AsBatch(next)
	run := batch.Run
	batch.Run = func(ctx context.Context, reqs []handlers.Request) (answers map[string]handlers.Answer, err error) {
		var causes []string
		for _, req := range reqs {
			causes = append(causes, req.TraceParents...)
		}
		first := reqs[0]
		attributes := []attribute.KeyValue{attribute.Int64("settle.fence", first.Fence), attribute.Int("settle.keys", len(reqs))}
		if batch.Size == 1 {
			attributes = append(attributes[:1],
				attribute.String("settle.key", first.Key), attribute.Int("settle.attempt", first.Attempt),
				attribute.Int("settle.events", first.Events), attribute.String("settle.reason", first.Reason))
		}
		t.trace(ctx, first.Aggregate, causes, attributes, func(ctx context.Context, parents []string) error {
			for i := range reqs {
				reqs[i].TraceParents = parents
			}
			if answers, err = run(ctx, reqs); err == nil && batch.Size == 1 {
				return answers[first.Key].Err
			}
			return err
		})
		return answers, err
	}
	return batch
}

func (t Tracing) trace(ctx context.Context, aggregate string, causes []string, attributes []attribute.KeyValue, run func(ctx context.Context, parents []string) error) {
	ctx, span := t.provider.Tracer(scope).Start(ctx, "rebuild "+aggregate,
		trace.WithNewRoot(), trace.WithSpanKind(trace.SpanKindConsumer), trace.WithLinks(links(causes)...),
		trace.WithAttributes(attribute.String("settle.aggregate", aggregate)), trace.WithAttributes(attributes...))
	err := errors.New("the handler panicked") // unless it returns
	defer func() {
		if errors.Is(err, handlers.ErrAbsent) {
			span.SetAttributes(attribute.Bool("settle.absent", true))
		} else if err != nil {
			span.SetStatus(codes.Error, text.Cut(err.Error(), maxErrorLen))
		}
		span.End()
	}()

	carrier := propagation.MapCarrier{}
	propagation.TraceContext{}.Inject(ctx, carrier)
	err = run(ctx, []string{carrier[traceParent]})
}

func links(traceParents []string) (links []trace.Link) {
	// One request often sends several events.
	for _, parent := range slices.Compact(slices.Sorted(slices.Values(traceParents))) {
		ctx := propagation.TraceContext{}.Extract(context.Background(), propagation.MapCarrier{traceParent: parent})
		if link := trace.LinkFromContext(ctx); link.SpanContext.IsValid() {
			links = append(links, link)
		}
	}
	return links
}

// Close exports the spans that are left, or gives up after a few seconds.
func (t Tracing) Close() {
	if t.provider == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), flushTimeout)
	defer cancel()
	if err := t.provider.Shutdown(ctx); err != nil {
		otel.Handle(err)
	}
}
