package config

import (
	"fmt"
	"net/http"
	"regexp"
	"slices"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/base/template"
)

func readHTTP(n node, a *Aggregate, fillable []string) {
	o := n.object()
	defer o.close()
	before := n.r.faultCount
	url, headers, body, method := o.field("url").required(), o.field("headers"), o.field("body"), o.field("method")
	source, names := url.template(fillable)
	h := &HTTP{
		URL:      Secret(strings.TrimSpace(source)),
		Method:   method.oneOf(http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete),
		Headers:  readHeaders(headers),
		NoResult: o.field("result").oneOf("value", "none") == "none",
	}
	if batch := o.field("batch"); batch.given() {
		fields := batch.object()
		h.BatchSize = readBatchSize(fields)
		fields.close()
	}
	bodySource, bodyNames := readBody(body, fillable)
	h.Body = Secret(bodySource)
	if !method.given() && (body.given() || h.BatchSize > 0) {
		h.Method = http.MethodPost
	}
	if absent := o.field("absent"); absent.given() {
		h.Absent = append([]int{}, list(absent, readAbsentStatus)...)
	}
	follows := o.field("follow")
	a.Code = readCode(follows, o.field("accept"))
	if a.Code != nil && (h.NoResult || h.BatchSize > 0) {
		follows.faultf("needs an answer for each key, so it goes with neither result: none nor batch")
	}
	if n.r.faultCount == before {
		checkEndpoint(h, url, body)
	}

	// A webhook gets the key as a header.
	a.HTTP, a.NoKey = h, len(names)+len(bodyNames) == 0 && h.BatchSize == 0 && !h.NoResult
	a.Revision = revision(slices.Concat([][]string{{"http", h.Method, strings.TrimSpace(url.written())}},
		ifSet(body.given(), "body", body.written()), ifSet(h.NoResult, "none"), ifSet(h.BatchSize > 0, "batch"), ifSet(a.Code != nil, "follow"))...)
	a.Variant = revision(writtenHeaders(headers), []string{fmt.Sprint(h.Absent == nil, slices.Sorted(slices.Values(h.Absent)))})
	if n.r.faultCount == before && !h.NoResult {
		a.Origin = httpOrigin(url, headers, body)
	}
}

func checkEndpoint(h *HTTP, url, body node) {
	endpoint := handlers.Endpoint{URL: string(h.URL)}
	if _, err := handlers.HTTP(endpoint); err != nil {
		url.faultf("%s", strings.TrimPrefix(err.Error(), "url: "))
		return
	}
	endpoint.Body, endpoint.BatchSize, endpoint.Headers = string(h.Body), h.BatchSize, map[string]string{"Content-Type": string(h.Headers["Content-Type"])}
	if _, err := handlers.HTTP(endpoint); err != nil {
		body.faultf("%s", strings.TrimPrefix(err.Error(), "body: "))
	}
}

// braceInBody matches a variable, a hole, or a brace that is neither.
var braceInBody = regexp.MustCompile(`\$\{[^}\n]*\}|\{[A-Za-z_]\w*\}|[{}]`)

// readBody lets JSON's braces stand as they are, unless the body begins with a doubled one.
// It returns the template, and those of its holes that come from the key.
func readBody(n node, fillable []string) (source string, names []string) {
	if written := n.written(); written != "" && !strings.HasPrefix(strings.TrimLeft(written, "[ \t\r\n"), "{{") {
		strict := *n.yaml
		strict.Value = braceInBody.ReplaceAllStringFunc(written, func(match string) string {
			if len(match) == 1 {
				return template.Escape(match)
			}
			return match
		})
		n = n.at(&strict)
	}
	others := []string{"aggregate", "reason"}
	if fillable == nil {
		return n.template(nil)
	}
	source, names = n.template(slices.Concat(fillable, others))
	return source, slices.DeleteFunc(names, func(name string) bool { return !slices.Contains(fillable, name) })
}

// writtenHeaders has no variable filled in, so that rotating a secret rebuilds nothing.
func writtenHeaders(n node) (lines []string) {
	for _, header := range n.entries() {
		lines = append(lines, http.CanonicalHeaderKey(header.name)+":"+strings.TrimSpace(header.written()))
	}
	slices.Sort(lines)
	return lines
}

func readHeaders(n node) map[string]Secret {
	headers := map[string]Secret{}
	for _, header := range n.entries() {
		name, value := http.CanonicalHeaderKey(header.name), strings.TrimSpace(header.text())
		switch _, repeated := headers[name]; {
		case !httpguts.ValidHeaderFieldName(name):
			header.faultf("is not a header's name")
		case !httpguts.ValidHeaderFieldValue(value):
			header.faultf("has a line break or another control character")
		case repeated:
			header.faultf("is given twice; a header's letter case does not count")
		}
		headers[name] = Secret(value)
	}
	return headers
}

func readAbsentStatus(n node) int {
	status := n.count()
	if status <= http.StatusOK || status > 599 {
		n.faultf("%.80q is not an HTTP status from 201 to 599", n.written())
	}
	return status
}
