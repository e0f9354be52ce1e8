package config

import (
	"crypto/sha256"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	"golang.org/x/net/http/httpguts"

	"github.com/settle/settle/handlers"
)

// readHandler fills in a's handler, and what follows from it.
func readHandler(o *object, a *Aggregate, fillable []string) {
	sql, endpoint := o.field("sql"), o.field("http")
	if sql.given() {
		readSQL(sql, a, fillable)
	}
	if endpoint.given() {
		readHTTP(endpoint, a, fillable)
	}
	switch {
	case sql.given() && endpoint.given():
		o.faultf("has both sql and http; keep one")
	case !sql.given() && !endpoint.given():
		o.faultf("has no handler; add sql or http")
	}
}

func readSQL(n node, a *Aggregate, fillable []string) {
	o := n.object()
	defer o.close()
	query, args := o.field("query").required(), o.field("args")
	a.SQL = &SQL{
		Database: readDatabaseName(o.field("database")),
		Query:    query.nonEmpty(),
		Result:   o.field("result").oneOf("rows", "row", "value", "none"),
		JSON:     list(o.field("json"), node.nonEmpty),
	}
	a.NoKey = true
	for _, arg := range args.items() {
		source, names := arg.template(fillable)
		a.SQL.Args = append(a.SQL.Args, Secret(source))
		a.NoKey = a.NoKey && len(names) == 0
	}
	// '{key}' in a query runs, and matches nothing. But it may be a PostgreSQL array.
	for _, name := range fillable {
		if hole := "{" + name + "}"; a.NoKey && strings.Contains(strings.ReplaceAll(query.written(), "$"+hole, ""), hole) {
			query.warnf(`%s is not filled in here; write $1 (? on MySQL) in its place, and add args: ["%[1]s"]`, hole)
		}
	}
	a.Revision = revision([]string{"sql", strings.TrimSpace(a.SQL.Query), a.SQL.Result}, list(args, node.written), a.SQL.JSON)
}

func readHTTP(n node, a *Aggregate, fillable []string) {
	o := n.object()
	defer o.close()
	before := n.r.faultCount
	url := o.field("url").required()
	source, names := url.template(fillable)
	source = strings.TrimSpace(source)
	if n.r.faultCount == before {
		if _, err := handlers.HTTP(handlers.Endpoint{URL: source}); err != nil {
			url.faultf("%s", strings.TrimPrefix(err.Error(), "url: "))
		}
	}
	a.HTTP = &HTTP{
		URL:     Secret(source),
		Method:  o.field("method").oneOf(http.MethodGet, http.MethodPost, http.MethodPut, http.MethodPatch, http.MethodDelete),
		Headers: readHeaders(o.field("headers")),
	}
	if absent := o.field("absent"); absent.given() {
		a.HTTP.Absent = append([]int{}, list(absent, readAbsentStatus)...)
	}
	a.NoKey = len(names) == 0
	a.Revision = revision([]string{"http", a.HTTP.Method, strings.TrimSpace(url.written())})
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

// revision must stay as it is between releases: a new hash of an old definition
// rebuilds every key.
func revision(parts ...[]string) string {
	hash := sha256.New()
	for _, part := range parts {
		for _, s := range part {
			hash.Write([]byte(strconv.Itoa(len(s)) + ":" + s))
		}
		hash.Write([]byte(";"))
	}
	return fmt.Sprintf("%x", hash.Sum(nil)[:8])
}
