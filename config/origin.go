package config

import (
	"maps"
	"regexp"
	"slices"
	"strings"
)

var (
	hostAndPath = regexp.MustCompile(`^[^/]*//(?:[^/?#]*@)?([^?#]*)`)
	// These two are narrow. A name that they miss costs rebuilds, and an input that they match leaves old values fresh.
	credentialName = regexp.MustCompile(`(?i)(authorization|token|secret|password|(api|secret)[_-]?key)$`)
	replicaName    = regexp.MustCompile(`(?i)^(hostname|(pod|worker|replica|instance)(_id|_name)?)$`)
)

// sqlOrigin counts even a secret, since a query can only compute with it.
func sqlOrigin(q *SQL) string {
	var args, settings []string
	for _, arg := range q.Args {
		args = append(args, string(arg))
	}
	for _, name := range slices.Sorted(maps.Keys(q.Settings)) {
		settings = append(settings, string(q.Settings[name]))
	}
	return revision(args, settings)
}

// httpOrigin leaves out what only says who asks, so that a new credential or replica rebuilds nothing. The nodes must have no fault.
func httpOrigin(url, headers, body node) string {
	place := hostAndPath.FindStringSubmatch(strings.TrimSpace(url.text()))[1]
	_, query, _ := strings.Cut(url.withoutIdentity(), "?")
	var lines []string
	for _, header := range headers.entries() {
		if !credentialName.MatchString(header.name) {
			lines = append(lines, strings.ToLower(header.name)+":"+strings.TrimSpace(header.withoutIdentity()))
		}
	}
	slices.Sort(lines)
	return revision([]string{place, strings.TrimSpace(query), body.withoutIdentity()}, lines)
}

// withoutIdentity is the scalar's text, less the variables that name a credential or a replica.
func (n node) withoutIdentity() string {
	if !n.given() {
		return ""
	}
	rest := *n.yaml
	rest.Value = reference.ReplaceAllStringFunc(rest.Value, func(ref string) string {
		match := variable.FindStringSubmatch(ref)
		if match != nil && (credentialName.MatchString(match[1]) || replicaName.MatchString(match[1])) {
			return ""
		}
		return ref
	})
	return n.at(&rest).text()
}
