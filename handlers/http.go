package handlers

import (
	"bytes"
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"maps"
	"net"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync"
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/settle/settle/internal/base/budget"
	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/base/wire"
)

// An Endpoint is the HTTP request that rebuilds a key.
type Endpoint struct {
	// URL may have {key}, and {name} for a named group of the key pattern, in its
	// path and query. They are filled in escaped.
	URL string
	// Method is GET if empty, or POST with a Body or a BatchSize.
	Method string
	// Body is a template, whose holes may also be {aggregate} and {reason}. They are
	// escaped for the Content-Type among the Headers, which is application/json by default.
	Body string
	// NoResult makes the endpoint a webhook: any 2xx is a success, and a change with no value.
	NoResult bool
	// BatchSize, if set, sends up to that many keys in one request, as {"keys": [...]}.
	// The answer is a JSON object with each one's value. A key that it lacks, or that is null, is absent.
	BatchSize int
	// Headers are sent as they are, with no holes.
	Headers map[string]string
	// Absent lists the statuses that mean [ErrAbsent]: 404 and 410 if nil.
	Absent []int
	// Client, if set, replaces one that keeps its connections and uses no proxy.
	Client *http.Client
}

// HTTP makes a [Handler] that asks a server for the value. The request carries
// the last event's traceparent, and Settle-Fence, Settle-Aggregate, Settle-Key,
// Settle-Reason and Settle-Attempt. The response may have Settle-Tags.
//
// Status 200 is the value, with its content type. 204 is a change with no value.
// Any other that is not listed as absent fails, and Retry-After is honoured.
// That includes a redirect, so credentials reach only the server that is named.
// Errors name that server, and nothing else of the URL, headers or response.
//
// A proxy may give an absent status while the app is down. So when one has replaced
// a value, the worker asks again, at growing intervals.
func HTTP(endpoint Endpoint) (Handler, error) {
	hasBody, usualMethod := endpoint.Body != "" || endpoint.BatchSize != 0, http.MethodGet
	if hasBody {
		usualMethod = http.MethodPost
	}
	h := &httpHandler{
		method: strings.ToUpper(cmp.Or(endpoint.Method, usualMethod)), noResult: endpoint.NoResult,
		header: http.Header{"User-Agent": {"settle"}},
		absent: slices.Clone(endpoint.Absent),
	}
	var faults []error
	var err error
	if h.url, err = parseURL(endpoint.URL); err != nil {
		faults = append(faults, fmt.Errorf("url: %w", err))
	}
	if !httpguts.ValidHeaderFieldName(h.method) { // both are tokens
		faults = append(faults, fmt.Errorf("method %q is not an HTTP method", endpoint.Method))
	}
	for _, name := range slices.Sorted(maps.Keys(endpoint.Headers)) {
		value := strings.TrimSpace(endpoint.Headers[name])
		if !httpguts.ValidHeaderFieldName(name) {
			faults = append(faults, errors.New("a header's name is empty, or holds a space, a colon or the like"))
		} else if !httpguts.ValidHeaderFieldValue(value) {
			faults = append(faults, fmt.Errorf("header %s holds a line break or another control character", name))
		}
		h.header.Set(name, value)
	}
	if hasBody {
		h.header.Set("Content-Type", cmp.Or(h.header.Get("Content-Type"), contentJSON))
	}
	if endpoint.Body != "" {
		if h.body, err = parseBody(endpoint.Body, h.header.Get("Content-Type")); err != nil {
			faults = append(faults, fmt.Errorf("body: %w", err))
		}
	}
	if size := endpoint.BatchSize; size < 0 || size > MaxBatchSize || size > 0 && endpoint.Body != "" {
		faults = append(faults, fmt.Errorf("a batch has 1 to %d keys, and they are its body", MaxBatchSize))
	}
	if h.absent == nil && !h.noResult {
		h.absent = []int{http.StatusNotFound, http.StatusGone}
	}
	for _, status := range h.absent {
		if status <= http.StatusOK || status > 599 {
			faults = append(faults, fmt.Errorf("absent lists %d; write statuses from 201 to 599", status))
		}
	}
	if len(faults) > 0 {
		return nil, errors.Join(faults...)
	}
	h.client = *cmp.Or(endpoint.Client, sharedClient())
	h.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	if endpoint.BatchSize > 0 {
		return &Batch{Size: endpoint.BatchSize, Run: h.runBatch, Group: h.groupOf}, nil
	}
	return h, nil
}

// sharedClient has one pool for all handlers, or each would keep as many connections as it ever used.
var sharedClient = sync.OnceValue(func() *http.Client {
	const idleConnections = 1024 // the default of 2 would close most of them after each wave of rebuilds
	return &http.Client{Transport: &http.Transport{
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		ForceAttemptHTTP2:   true,
		MaxIdleConnsPerHost: idleConnections,
		IdleConnTimeout:     90 * time.Second,
		TLSHandshakeTimeout: 10 * time.Second,
		// All requests to a server share one HTTP/2 connection, which a timeout does not close.
		HTTP2: &http.HTTP2Config{SendPingTimeout: 5 * time.Second, PingTimeout: 5 * time.Second},
	}}
})

type httpHandler struct {
	client   http.Client
	method   string
	url      *urlTemplate
	body     *bodyTemplate // nil for none
	header   http.Header
	absent   []int
	noResult bool
}

func (h *httpHandler) Rebuild(ctx context.Context, req Request) (Result, error) {
	body, err := h.body.fill(req)
	if err != nil {
		return Result{}, Permanent(err)
	}
	header := h.headerOf(req)
	header.Set("Settle-Key", inHeader(req.Key))
	header.Set("Settle-Attempt", strconv.Itoa(req.Attempt))
	if req.Reason != "" {
		header.Set("Settle-Reason", inHeader(req.Reason))
	}
	return h.call(ctx, req, header, body)
}

// headerOf returns the headers that a batch has too.
func (h *httpHandler) headerOf(req Request) http.Header {
	header := h.header.Clone()
	header.Set("Settle-Aggregate", req.Aggregate)
	header.Set("Settle-Fence", strconv.FormatInt(req.Fence, 10))
	if n := len(req.TraceParents); n > 0 {
		header.Set("Traceparent", req.TraceParents[n-1])
	}
	return header
}

// inHeader percent-encodes what a header cannot carry, and the percent sign.
func inHeader(text string) string {
	var encoded strings.Builder
	for i, b := range []byte(text) {
		isAtEnd := i == 0 || i == len(text)-1
		if b < ' ' || b > '~' || b == '%' || b == ' ' && isAtEnd {
			fmt.Fprintf(&encoded, "%%%02X", b)
		} else {
			encoded.WriteByte(b)
		}
	}
	return encoded.String()
}

func (h *httpHandler) call(ctx context.Context, req Request, header http.Header, body []byte) (Result, error) {
	target, err := h.url.fill(template.FromKey(req.Key, req.Groups))
	if err != nil {
		return Result{}, Permanent(err)
	}
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	request, err := http.NewRequestWithContext(ctx, h.method, target, bytes.NewReader(body))
	if err != nil {
		return Result{}, Permanent(h.failure(err))
	}
	request.Header, request.Host = header, cmp.Or(header.Get("Host"), request.Host)

	response, err := h.client.Do(request)
	if err != nil {
		return Result{}, h.failure(err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK && !h.noResult {
		return h.value(ctx, response, req.MaxSize)
	}

	// A connection is used again only if its body was read, which is worth a moment.
	defer time.AfterFunc(250*time.Millisecond, abandon).Stop()
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10)
	switch status := response.StatusCode; {
	case slices.Contains(h.absent, status):
		return Result{Tags: tagsOf(response.Header)}, h.absence(response.Header)
	case status == http.StatusNoContent, h.noResult && status/100 == 2:
		return Result{Changed: true, Tags: tagsOf(response.Header)}, nil
	}
	return Result{}, h.refusal(response)
}

func (h *httpHandler) value(ctx context.Context, response *http.Response, maxSize int) (Result, error) {
	if encoding := response.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return Result{}, h.failure(fmt.Errorf("the body is encoded as %.20q; send no Accept-Encoding header", encoding))
	}
	if err := checkSize(int(response.ContentLength), maxSize); err != nil {
		return Result{}, err
	}
	data, err := readBody(ctx, response, maxSize)
	if err != nil {
		return Result{}, h.failure(fmt.Errorf("reading the body: %w", err))
	}
	if err := checkSize(len(data), maxSize); err != nil {
		return Result{}, err
	}
	contentType := response.Header.Get("Content-Type")
	if wire.IsJSON(contentType) && isCutOff(data, response) {
		return Result{}, h.failure(fmt.Errorf("the JSON body is cut off after %d bytes", len(data)))
	}
	return Result{Data: data, ContentType: contentType, Tags: tagsOf(response.Header)}, nil
}

// isCutOff reports whether JSON ends too early. A proxy may have given it a length since.
// Other faults of its syntax are the app's own business.
func isCutOff(data []byte, response *http.Response) bool {
	data = wire.Trim(data)
	if len(data) == 0 {
		return response.ContentLength < 0 && len(response.TransferEncoding) == 0
	}
	return !json.Valid(data) && errors.Is(json.NewDecoder(bytes.NewReader(data)).Decode(new(json.RawMessage)), io.ErrUnexpectedEOF)
}

// readBody reads up to a byte past maxSize, once the worker has room for it.
func readBody(ctx context.Context, response *http.Response, maxSize int) ([]byte, error) {
	if maxSize == 0 {
		return io.ReadAll(response.Body)
	}
	body := io.LimitReader(response.Body, int64(maxSize)+1)
	if size := int(response.ContentLength); size > budget.Free && response.Body != http.NoBody {
		if err := budget.Reserve(ctx, size); err != nil {
			return nil, err
		}
		data := make([]byte, size)
		_, err := io.ReadFull(body, data)
		return data, err
	}
	start, err := io.ReadAll(io.LimitReader(body, budget.Free+1))
	if err != nil || len(start) <= budget.Free {
		return start, err
	}
	if err := budget.Reserve(ctx, maxSize); err != nil {
		return nil, err
	}
	return io.ReadAll(io.MultiReader(bytes.NewReader(start), body))
}

// absence is brief if the response says not to keep it, as that of a proxy with no route may.
func (h *httpHandler) absence(header http.Header) error {
	const brief = 5 * time.Second
	absent := wire.ErrSeemsAbsent
	if h.noResult { // a webhook is not called again just to be sure
		absent = ErrAbsent
	}
	if control := strings.ToLower(strings.Join(header.Values("Cache-Control"), ",")); strings.Contains(control, "no-store") || strings.Contains(control, "no-cache") {
		return RetryAfter(absent, brief)
	}
	if delay := retryAfter(header); delay > 0 {
		return RetryAfter(ErrAbsent, delay) // the server has said when to ask again
	}
	return absent
}

func (h *httpHandler) refusal(response *http.Response) error {
	status := strings.TrimSpace(fmt.Sprint("status ", response.StatusCode, " ", http.StatusText(response.StatusCode)))
	if response.Header.Get("Location") != "" {
		status += "; redirects are not followed, so give the final URL"
	}
	err := h.failure(errors.New(status))
	if delay := retryAfter(response.Header); delay > 0 {
		return RetryAfter(err, delay)
	}
	return err
}

func (h *httpHandler) failure(err error) error {
	if withURL, ok := errors.AsType[*url.Error](err); ok {
		err = withURL.Err
	}
	return fmt.Errorf("%s %s: %w", h.method, h.url.host, err)
}

// retryAfter reads a number of seconds, or a date by the server's own clock.
func retryAfter(header http.Header) time.Duration {
	value := header.Get("Retry-After")
	if seconds, err := strconv.ParseUint(value, 10, 32); err == nil || errors.Is(err, strconv.ErrRange) {
		return time.Duration(seconds) * time.Second
	}
	until, err := http.ParseTime(value)
	if err != nil {
		return 0
	}
	if now, err := http.ParseTime(header.Get("Date")); err == nil {
		return until.Sub(now)
	}
	return time.Until(until)
}
