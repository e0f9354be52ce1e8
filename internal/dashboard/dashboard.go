// Package dashboard is the operator's page: one document that carries its own
// style and script, and polls the HTTP API by relative URLs.
package dashboard

import (
	"crypto/sha256"
	"embed"
	"encoding/base64"
	"io"
	"net/http"
	"strings"
)

var (
	//go:embed page.html
	markup string
	//go:embed page.css
	style string
	//go:embed *.js
	scripts embed.FS
)

// script joins the page's scripts into one scope. Only the last calls the others as it loads.
func script() string {
	var joined strings.Builder
	joined.WriteString("'use strict';\n")
	for name := range strings.FieldsSeq("format dom api chart inspector failing aggregates attention fleet page") {
		source, err := scripts.ReadFile(name + ".js")
		if err != nil {
			panic(err) // the list names a file that is not embedded
		}
		joined.Write(source)
	}
	return joined.String()
}

// Handler serves the page, whatever the path. The page holds no data: it asks
// v1/status, v1/failing and v1/inspect beside its own URL.
func Handler() http.Handler {
	styleTag, styleHash := inline("style", style)
	scriptTag, scriptHash := inline("script", script())
	page := strings.NewReplacer("<!-- page.css -->", styleTag, "<!-- page.js -->", scriptTag).Replace(markup)
	policy := strings.Join([]string{
		"default-src 'none'",
		"style-src " + styleHash,
		"script-src " + scriptHash,
		"connect-src 'self'",
		"img-src data:", // the icon
		"base-uri 'none'",
		"form-action 'none'",
		"frame-ancestors 'none'",
		"require-trusted-types-for 'script'", // so that a key or an error cannot become markup
	}, "; ")

	return http.HandlerFunc(func(w http.ResponseWriter, _ *http.Request) {
		h := w.Header()
		h.Set("Content-Type", "text/html; charset=utf-8")
		h.Set("Content-Security-Policy", policy)
		h.Set("X-Content-Type-Options", "nosniff")
		h.Set("Referrer-Policy", "no-referrer")
		h.Set("Cache-Control", "no-cache")
		_, _ = io.WriteString(w, page)
	})
}

// inline returns an element that holds source, and the CSP source that allows it.
func inline(tag, source string) (element, hash string) {
	// A browser hashes the text with LF line ends, whatever the checkout has.
	source = strings.ReplaceAll(source, "\r\n", "\n")
	sum := sha256.Sum256([]byte(source))
	return "<" + tag + ">" + source + "</" + tag + ">", "'sha256-" + base64.StdEncoding.EncodeToString(sum[:]) + "'"
}
