package database

import (
	"cmp"
	"errors"
	"net/url"
	"strings"
)

// A parsedDSN is a URL in the form that its driver takes.
type parsedDSN struct {
	dialect     Dialect
	driver, dsn string
	address     string
	inMemory    bool
	path        string // of a SQLite file
	user        string
	hasOwnZone  bool
}

// No error here quotes the URL: in a malformed one, any part may be the password.
var (
	errScheme    = errors.New("the URL must be postgres://…, mysql://… or sqlite:path")
	errMalformed = errors.New("the URL is malformed; write scheme://user:password@host:port/database, " +
		"and percent-encode any of / ? # % @ and space in the password")
)

func parse(raw string) (parsedDSN, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(raw), ":")
	// SQLAlchemy names its driver after a plus.
	family, _, hasDriver := strings.Cut(strings.ToLower(scheme), "+")
	switch family {
	case "postgres", "postgresql", "postgis":
		return postgres(rest)
	case "mysql", "mariadb", "mysql2", "trilogy":
		return mysql(rest)
	case "sqlite", "sqlite3", "file":
		if hasDriver { // to which three slashes begin a relative path
			rest = strings.TrimPrefix(rest, "///")
		}
		return sqlite(rest)
	}
	return parsedDSN{}, errScheme
}

// serverURL refuses a URL whose password runs on into the path, the query or
// the fragment, from where a driver would print it.
func serverURL(raw string) (*url.URL, url.Values, error) {
	u, err := url.Parse(raw)
	if err != nil || !strings.HasPrefix(raw, u.Scheme+"://") || strings.Contains(raw, "#") ||
		strings.Contains(u.EscapedPath(), "@") || u.Path == "" && strings.Contains(u.RawQuery, "@") {
		return nil, nil, errMalformed
	}
	query, err := url.ParseQuery(u.RawQuery)
	if err != nil {
		return nil, nil, errMalformed
	}
	return u, query, nil
}

func setDefaults(query url.Values, defaults map[string]string) {
	for name, value := range defaults {
		if !query.Has(name) {
			query.Set(name, value)
		}
	}
}

// ofOtherPools are parameters with which Prisma, SQLAlchemy, Rails and pgxpool tune their own
// connections. They bear on no result. Any other goes on to the driver or the server, which names one that it does not know.
var ofOtherPools = strings.Fields(`connection_limit pool_timeout socket_timeout statement_cache_size max_connection_lifetime
	max_idle_connection_lifetime pgbouncer supa pool_size max_overflow pool_recycle pool_pre_ping prepared_statement_cache_size
	pool max_connections checkout_timeout reaping_frequency idle_timeout prepared_statements statement_limit advisory_locks reconnect
	pool_max_conns pool_min_conns pool_max_conn_lifetime pool_max_conn_idle_time pool_health_check_period`)

func drop(query url.Values, names ...string) {
	for _, name := range names {
		query.Del(name)
	}
}

// take removes the parameters, in any letter case, and returns the value of the first that is there.
func take(query url.Values, names ...string) (value string) {
	for _, name := range names {
		for given := range query {
			if strings.EqualFold(given, name) {
				value = cmp.Or(value, query.Get(given))
				query.Del(given)
			}
		}
	}
	return value
}
