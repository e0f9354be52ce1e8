package telemetry_test

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"sync"
	"testing"

	"github.com/rs/zerolog"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
	collectorpb "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	commonpb "go.opentelemetry.io/proto/otlp/common/v1"
	tracepb "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/protobuf/proto"

	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/telemetry"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker"
)

const (
	firstCause  = "00-11111111111111111111111111111111-1111111111111111-01"
	secondCause = "00-22222222222222222222222222222222-2222222222222222-01"
)

// A collector takes OTLP/HTTP exports on loopback.
type collector struct {
	url string

	mu       sync.Mutex
	spans    []*tracepb.Span
	resource map[string]string
}

// startCollector also clears the OTEL_* variables that the test inherited.
func startCollector(t *testing.T) *collector {
	for _, pair := range os.Environ() {
		if name, _, _ := strings.Cut(pair, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	c := &collector{}
	server := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) {
		var export collectorpb.ExportTraceServiceRequest
		body, err := io.ReadAll(r.Body)
		assert.NoError(t, errors.Join(err, proto.Unmarshal(body, &export)))
		assert.Equal(t, "/v1/traces", r.URL.Path)
		c.mu.Lock()
		defer c.mu.Unlock()
		for _, resource := range export.GetResourceSpans() {
			c.resource = stringAttributes(resource.GetResource().GetAttributes())
			for _, scope := range resource.GetScopeSpans() {
				c.spans = append(c.spans, scope.GetSpans()...)
			}
		}
	}))
	t.Cleanup(server.Close)
	c.url = server.URL
	return c
}

func (c *collector) received() ([]*tracepb.Span, map[string]string) {
	c.mu.Lock()
	defer c.mu.Unlock()
	return c.spans, c.resource
}

func stringAttributes(attributes []*commonpb.KeyValue) map[string]string {
	values := map[string]string{}
	for _, attribute := range attributes {
		values[attribute.GetKey()] = attribute.GetValue().GetStringValue()
	}
	return values
}

func traceParent(traceID, spanID []byte) string { return fmt.Sprintf("00-%x-%x-01", traceID, spanID) }

func startTracing(t *testing.T, log io.Writer) telemetry.Tracing {
	tracing, err := telemetry.StartTracing(t.Context(), "v1.2.3", zerolog.New(log))
	require.NoError(t, err)
	return tracing
}

func TestRebuildLinksToItsEventsAndTheAppContinuesItsTrace(t *testing.T) {
	c := startCollector(t)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", c.url)
	t.Setenv("OTEL_SERVICE_NAME", "scores")
	tracing := startTracing(t, io.Discard)

	passedOn := make(chan string, 1)
	app := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { passedOn <- r.Header.Get("Traceparent") }))
	defer app.Close()
	handler, err := handlers.HTTP(handlers.Endpoint{URL: app.URL + "/{key}"})
	require.NoError(t, err)

	rdb := testenv.Embedded(t)
	for _, cause := range []string{firstCause, secondCause, firstCause} {
		add(t, rdb, "key", "42", "traceparent", cause)
	}
	stop := runWorker(t, rdb, worker.Hooks{}, tracing.Wrap(handler), worker.Debounce(0))
	header := testenv.Receive(t, passedOn)
	stop()
	tracing.Close()

	spans, resource := c.received()
	require.Len(t, spans, 1)
	span := spans[0]
	require.Equal(t, "rebuild board", span.GetName())
	require.Equal(t, traceParent(span.GetTraceId(), span.GetSpanId()), header)
	var linked []string
	for _, link := range span.GetLinks() {
		linked = append(linked, traceParent(link.GetTraceId(), link.GetSpanId()))
	}
	require.Equal(t, []string{firstCause, secondCause}, linked)
	require.Equal(t, "42", stringAttributes(span.GetAttributes())["settle.key"])
	require.Equal(t, "scores", resource["service.name"])
	require.Equal(t, "v1.2.3", resource["service.version"])
}

func TestOnlyAFailureMarksItsSpan(t *testing.T) {
	c := startCollector(t)
	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", c.url)
	tracing := startTracing(t, io.Discard)
	rebuild := func(do func() error) error {
		_, err := tracing.Wrap(handlers.Func(func(context.Context, handlers.Request) (handlers.Result, error) {
			return handlers.Result{}, do()
		})).Rebuild(t.Context(), handlers.Request{})
		return err
	}

	require.NoError(t, rebuild(func() error { return nil }))
	require.ErrorIs(t, rebuild(func() error { return handlers.ErrAbsent }), handlers.ErrAbsent)
	require.Error(t, rebuild(func() error { return errors.New("bad byte \xff") })) // protobuf refuses invalid UTF-8
	require.Panics(t, func() { _ = rebuild(func() error { panic("oops") }) })
	tracing.Close()

	spans, _ := c.received()
	var messages []string
	for _, span := range spans {
		messages = append(messages, span.GetStatus().GetMessage())
	}
	require.Equal(t, []string{"", "", "bad byte \uFFFD", "the handler panicked"}, messages)
}

func TestTracingIsOnOnlyWhenTheVariablesAskForIt(t *testing.T) {
	const endpoint = "OTEL_EXPORTER_OTLP_ENDPOINT=URL "
	for variables, want := range map[string]struct {
		on      bool
		warning string
	}{
		"OTEL_SERVICE_NAME=scores": {},
		endpoint:                   {on: true},
		"OTEL_EXPORTER_OTLP_TRACES_ENDPOINT=URL/v1/traces": {on: true},
		endpoint + "OTEL_TRACES_EXPORTER=console,OTLP":     {on: true},
		endpoint + "OTEL_SDK_DISABLED=True":                {},
		endpoint + "OTEL_TRACES_EXPORTER=none":             {},
		endpoint + "OTEL_TRACES_EXPORTER=zipkin":           {warning: "write otlp or none"},
		endpoint + "OTEL_EXPORTER_OTLP_PROTOCOL=grpc":      {warning: "http/protobuf"},
	} {
		t.Run(variables, func(t *testing.T) {
			c := startCollector(t)
			for pair := range strings.FieldsSeq(variables) {
				name, value, _ := strings.Cut(pair, "=")
				t.Setenv(name, strings.Replace(value, "URL", c.url, 1))
			}
			var log bytes.Buffer
			tracing := startTracing(t, &log)
			result, err := tracing.Wrap(handlers.JSON(func(_ context.Context, req handlers.Request) ([]string, error) {
				return req.TraceParents, nil
			})).Rebuild(t.Context(), handlers.Request{TraceParents: []string{firstCause}})
			require.NoError(t, err)
			tracing.Close()

			spans, _ := c.received()
			require.Equal(t, want.on, len(spans) == 1, "a span was exported")
			require.Equal(t, !want.on, strings.Contains(string(result.Data), firstCause), "the event's own traceparent is passed on")
			require.Equal(t, want.warning == "", log.Len() == 0, log.String())
			require.Contains(t, log.String(), want.warning)
		})
	}
}
