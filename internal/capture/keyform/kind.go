// Package keyform keeps a key's spelling from hiding it from its invalidations.
//
// A trigger writes a column as text, and the database may take other texts for the same
// value. Where a type has one plain spelling, such as 7 for 007, the others are refused. Where it
// has none, as with 1.5 and 1.50 or with Bob and bob, each key is also tagged with a
// normal form, and the relay adds that tag to what the trigger wrote. Of a type that
// is not in the table of types.go nothing is known, so its changes reach all keys.
package keyform

import (
	"regexp"
	"sync"
)

// A Kind is what a column's type says of its spellings.
type Kind string

// The kinds. Their texts are shown to users, and shared through Redis.
const (
	Unknown   Kind = ""
	Exact     Kind = "text"
	Integer   Kind = "integer"
	UUID      Kind = "UUID"
	Date      Kind = "date"
	Bool      Kind = "boolean"
	Decimal   Kind = "number"
	Time      Kind = "time with a zone"
	LocalTime Kind = "time"
	Folded    Kind = "text of any case" // or with padding
	Address   Kind = "network address"
	Bytes     Kind = "bytes"
	Untyped   Kind = "number or text" // SQLite's, for a column that may hold a fraction

	// MySQLInteger is an Integer that the database also finds at the start of any text.
	MySQLInteger Kind = "whole number"
)

// A spelling has regular expressions with no groups.
type spelling struct {
	proper  string
	similar string // what the database may take for the type; empty for the same
	example string
	normal  func(string) string // nil if there is only one proper spelling
}

const (
	anything      = `(?s:.*)`
	integer       = `0|-?[1-9]\d*`
	number        = `[+-]?(?:\d+\.?\d*|\.\d+)(?:[eE][+-]?\d+)?`
	similarNumber = `\s*(?:[+-]?[\d_]*\.?\d[\d_]*\.?(?:[eE][+-]?\d+)?|[+-]?0[xXoObB][[:xdigit:]_]+)\s*`
	day           = `\d{4}-\d\d-\d\d`
	clock         = `[T ](?:[01]\d|2[0-3]):[0-5]\d(?::[0-5]\d(?:\.\d{1,6})?)?`
	orInfinity    = `|-?infinity`
	similarTime   = `(?s:.*\d.*)|(?i:\s*(?:today|tomorrow|yesterday|now|epoch|[+-]?infinity)\s*)`
	octet         = `(?:0|[1-9]\d{0,2})`
	address       = `(?:` + octet + `(?:\.` + octet + `){3}|[[:xdigit:]:]*:[[:xdigit:]:]*(?::` + octet + `(?:\.` + octet + `){3})?)(?:/` + octet + `)?`
)

var spellings = map[Kind]spelling{
	Unknown:      {proper: anything},
	Exact:        {proper: anything},
	Integer:      {proper: integer, similar: similarNumber, example: "7, with no zero or plus before it"},
	MySQLInteger: {proper: integer, similar: `\s*[+-]?\.?\d[^/]*`, example: "7, with no zero or plus before it"},
	UUID: {
		proper:  `[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}`,
		similar: `\{?(?:[[:xdigit:]]{4}-?){8}\}?`, example: "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11, in lower case",
	},
	Date:      {proper: day + orInfinity, similar: similarTime, example: "2026-03-01"},
	Bool:      {proper: `true|false`, similar: `(?i:\s*(?:t(?:r|ru|rue)?|f(?:a|al|als|alse)?|y|ye|yes|no?|on|off?|1|0)\s*)`, example: "true or false"}, //nolint:misspell // the ends of words
	Decimal:   {proper: number + `|NaN|-?Infinity`, similar: similarNumber + `|(?i:\s*[+-]?(?:nan|inf|infinity)\s*)`, example: "1.5", normal: normalNumber},
	Time:      {proper: day + clock + `(?:Z|[+-]\d\d(?::?\d\d)?)` + orInfinity, similar: similarTime, example: "2026-03-01T12:00:00Z", normal: normalTime},
	LocalTime: {proper: day + `(?:` + clock + `Z?)?` + orInfinity, similar: similarTime, example: "2026-03-01T12:00:00", normal: normalTime},
	Folded:    {proper: anything, normal: Fold},
	Address:   {proper: address, similar: `[[:xdigit:]]*[.:][[:xdigit:].:]*(?:/\d+)?|\d+/\d+`, example: "192.0.2.1, 192.0.2.0/24 or 2001:db8::1", normal: normalAddress},
	Bytes:     {proper: anything, normal: normalBytes},
	Untyped:   {proper: anything, normal: normalUntyped},
}

var wholeProper = sync.OnceValue(func() map[Kind]*regexp.Regexp {
	compiled := map[Kind]*regexp.Regexp{}
	for kind, s := range spellings {
		compiled[kind] = regexp.MustCompile(`\A(?:` + s.proper + `)\z`)
	}
	return compiled
})

// IsProper reports whether an invalidation of the column's value would reach a key that spells it as text.
func (k Kind) IsProper(text string) bool { return wholeProper()[k].MatchString(text) }

// IsKnown reports whether this release has the kind, and knows its spellings.
func (k Kind) IsKnown() bool { return k != Unknown && spellings[k].proper != "" }

// IsLoose reports whether one value has several proper spellings.
func (k Kind) IsLoose() bool { return spellings[k].normal != nil }

// Normal returns a text that all proper spellings of a value share. Others may have it too.
func (k Kind) Normal(text string) string {
	if normal := spellings[k].normal; normal != nil {
		text = normal(text)
	}
	return Fold(text)
}
