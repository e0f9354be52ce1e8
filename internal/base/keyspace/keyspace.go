// Package keyspace has the rules for names in Redis keys that store and lockmgr share.
package keyspace

import (
	"fmt"
	"net/url"
	"strings"

	"github.com/settle/settle/event"
)

// Default is the namespace unless the user picks another.
const Default = "settle"

// CheckNamespace refuses a namespace that would take over the keys' hash tags.
func CheckNamespace(namespace string) error {
	if strings.ContainsAny(namespace, "{}") {
		return fmt.Errorf("%w: namespace %q may not hold { or }", event.ErrInvalid, namespace)
	}
	return nil
}

// Tag makes a hash tag of a user's names, which may be empty or hold braces.
// The "@" keeps it apart from every aggregate's tag.
func Tag(kind string, names ...string) string {
	parts := []string{kind}
	for _, name := range names {
		parts = append(parts, url.QueryEscape(name))
	}
	return "{@" + strings.Join(parts, ":") + "}"
}
