package database

import (
	"slices"
	"strings"
)

// DecidesNames reports whether a PostgreSQL setting can make a query read other tables, or under other policies.
func DecidesNames(setting string) bool {
	return slices.Contains([]string{"search_path", "role", "session_authorization"}, strings.ToLower(strings.TrimSpace(setting)))
}
