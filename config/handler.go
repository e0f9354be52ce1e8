package config

import (
	"crypto/sha256"
	"fmt"
	"strconv"
)

// readHandler fills in a's handler, and what follows from it.
func readHandler(o *object, a *Aggregate, fillable []string) {
	sql, endpoint, code := o.field("sql"), o.field("http"), o.field("code")
	if sql.given() {
		readSQL(sql, a, fillable)
	}
	if endpoint.given() {
		readHTTP(endpoint, a, fillable)
	}
	if code.given() {
		readGoCode(code, a)
	}
	switch {
	case code.given() && (sql.given() || endpoint.given()):
		o.faultf("has code beside sql or http; keep one")
	case sql.given() && endpoint.given():
		o.faultf("has both sql and http; keep one")
	case !sql.given() && !endpoint.given() && !code.given():
		o.faultf("has no handler; add sql or http")
	}
}

// ifSet returns a part of a revision for a field that earlier releases lacked, so that a file without it keeps its own.
func ifSet(isSet bool, part ...string) [][]string {
	if !isSet {
		return nil
	}
	return [][]string{part}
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
