package handlers

import (
	"cmp"
	"context"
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
	"time"

	"golang.org/x/net/http/httpguts"

	"github.com/settle/settle/internal/template"
)

// An Endpoint is the HTTP request that rebuilds a key.
type Endpoint struct {
	// URL may have {key}, and {name} for a named group of the key pattern, in its
	// path and query. They are filled in escaped.
	URL string
	// Method is GET if empty.
	Method string
	// Headers are sent as they are, with no holes.
	Headers map[string]string
	// Absent lists the statuses that mean [ErrAbsent]: 404 and 410 if nil.
	Absent []int
	// Client, if set, replaces one that keeps its connections and uses no proxy.
	Client *http.Client
}

// HTTP makes a [Handler] that asks a server for the value. The request carries
// the fencing token as Settle-Fence, and the last event's traceparent.
//
// Status 200 is the value, with its content type. 204 is a change with no value.
// Any other that is not listed as absent fails, and Retry-After is honoured.
// That includes a redirect, so credentials reach only the server that is named.
// Errors name that server, and nothing else of the URL, headers or response.
func HTTP(endpoint Endpoint) (Handler, error) {
	h := &httpHandler{
		method: strings.ToUpper(cmp.Or(endpoint.Method, http.MethodGet)),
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
	if h.absent == nil {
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
	h.client = *cmp.Or(endpoint.Client, newClient())
	h.client.CheckRedirect = func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse }
	return h, nil
}

func newClient() *http.Client {
	const idleConnections = 1024 // the default of 2 would close most of them after each wave of rebuilds
	return &http.Client{Transport: &http.Transport{
		DialContext:         (&net.Dialer{Timeout: 10 * time.Second}).DialContext,
		ForceAttemptHTTP2:   true,
		MaxIdleConnsPerHost: idleConnections,
		IdleConnTimeout:     90 * time.Second,
		TLSHandshakeTimeout: 10 * time.Second,
	}}
}

type httpHandler struct {
	client http.Client
	method string
	url    *urlTemplate
	header http.Header
	absent []int
}

func (h *httpHandler) Rebuild(ctx context.Context, req Request) (Result, error) {
	target, err := h.url.fill(template.FromKey(req.Key, req.Groups))
	if err != nil {
		return Result{}, Permanent(err)
	}
	ctx, abandon := context.WithCancel(ctx)
	defer abandon()
	request, err := http.NewRequestWithContext(ctx, h.method, target, nil)
	if err != nil {
		return Result{}, Permanent(h.failure(err))
	}
	request.Header = h.header.Clone()
	request.Host = cmp.Or(h.header.Get("Host"), request.Host)
	request.Header.Set("Settle-Fence", strconv.FormatInt(req.Fence, 10))
	if n := len(req.TraceParents); n > 0 {
		request.Header.Set("Traceparent", req.TraceParents[n-1])
	}

	response, err := h.client.Do(request)
	if err != nil {
		return Result{}, h.failure(err)
	}
	defer response.Body.Close()
	if response.StatusCode == http.StatusOK {
		return h.value(response, req.MaxSize)
	}

	// A connection is used again only if its body was read, which is worth a moment.
	defer time.AfterFunc(250*time.Millisecond, abandon).Stop()
	_, _ = io.CopyN(io.Discard, response.Body, 64<<10)
	switch {
	case slices.Contains(h.absent, response.StatusCode):
		return Result{}, ErrAbsent
	case response.StatusCode == http.StatusNoContent:
		return Result{Changed: true}, nil
	}
	return Result{}, h.refusal(response)
}

func (h *httpHandler) value(response *http.Response, maxSize int) (Result, error) {
	if encoding := response.Header.Get("Content-Encoding"); encoding != "" && encoding != "identity" {
		return Result{}, h.failure(fmt.Errorf("the body is encoded as %.20q; send no Accept-Encoding header", encoding))
	}
	if err := checkSize(int(response.ContentLength), maxSize); err != nil {
		return Result{}, err
	}
	body := io.Reader(response.Body)
	if maxSize > 0 {
		body = io.LimitReader(body, int64(maxSize)+1)
	}
	data, err := io.ReadAll(body)
	if err != nil {
		return Result{}, h.failure(fmt.Errorf("reading the body: %w", err))
	}
	if err := checkSize(len(data), maxSize); err != nil {
		return Result{}, err
	}
	return Result{Data: data, ContentType: response.Header.Get("Content-Type")}, nil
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
