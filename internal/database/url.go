package database

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"net/url"
	"strings"
)

// A source is a URL in the form that its driver takes.
type source struct {
	dialect     Dialect
	driver, dsn string
	inMemory    bool
}

// No error here quotes the URL: in a malformed one, any part may be the password.
var (
	errScheme    = errors.New("the URL must be postgres://…, mysql://… or sqlite:path")
	errMalformed = errors.New("the URL is malformed; write scheme://user:password@host:port/database, " +
		"and percent-encode any of / ? # % @ and space in the password")
)

func parse(raw string) (source, error) {
	scheme, rest, _ := strings.Cut(strings.TrimSpace(raw), ":")
	switch strings.ToLower(scheme) {
	case "postgres", "postgresql":
		return postgres(rest)
	case "mysql", "mariadb":
		return mysql(rest)
	case "sqlite", "sqlite3":
		return sqlite(rest)
	}
	return source{}, errScheme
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

func postgres(rest string) (source, error) {
	u, query, err := serverURL("postgres:" + rest)
	if err != nil {
		return source{}, err
	}
	if !query.Has("connect_timeout") {
		// Not by query.Encode: PostgreSQL does not read + as a space.
		u.RawQuery = strings.TrimSuffix("connect_timeout=10&"+u.RawQuery, "&")
	}
	u.Path = cmp.Or(u.Path, "/")
	// String escapes an @ in the password, where the driver would see the host begin.
	return source{dialect: Postgres, driver: "pgx/v5", dsn: u.String()}, nil
}

func mysql(rest string) (source, error) {
	u, query, err := serverURL("mysql:" + rest)
	if err != nil {
		return source{}, err
	}
	address := "tcp(" + net.JoinHostPort(cmp.Or(u.Hostname(), "127.0.0.1"), cmp.Or(u.Port(), "3306")) + ")"
	if query.Has("socket") {
		address = "unix(" + query.Get("socket") + ")"
	}
	password, _ := u.User.Password()
	user, password := cmp.Or(query.Get("user"), u.User.Username()), cmp.Or(query.Get("password"), password)
	for name := range query {
		switch lower := strings.ToLower(name); {
		case name == "socket", name == "user", name == "password":
			query.Del(name)
		case strings.HasPrefix(lower, "ssl"), lower == "usessl":
			// The driver would connect in the clear, and send it as a SET statement.
			return source{}, fmt.Errorf("the MySQL driver has no parameter %q; write tls=true, tls=skip-verify or tls=false", name)
		}
	}
	setDefaults(query, map[string]string{
		"timeout": "10s", "parseTime": "true", "time_zone": "'+00:00'", "tinyInt1IsBool": "true",
	})
	// The driver does not unescape the list in charset=utf8mb4,utf8.
	params := strings.ReplaceAll(query.Encode(), "%2C", ",")
	dsn := fmt.Sprintf("%s:%s@%s/%s?%s", user, password, address, url.PathEscape(strings.TrimPrefix(u.Path, "/")), params)
	return source{dialect: MySQL, driver: MySQLDriver, dsn: dsn}, nil
}

func sqlite(rest string) (source, error) {
	path, rawQuery, _ := strings.Cut(strings.TrimPrefix(rest, "//"), "?")
	if path = strings.TrimPrefix(path, "file:"); path == "" {
		return source{}, errors.New("the URL names no file; write sqlite:path/to/app.db")
	}
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return source{}, fmt.Errorf("sqlite URL: %w", err)
	}
	// A transaction that starts as a reader cannot wait to become a writer.
	setDefaults(query, map[string]string{"_busy_timeout": "10000", "_txlock": "immediate", "_time_format": "sqlite"})
	if strings.HasPrefix(path, "//") {
		path = "/" + strings.TrimLeft(path, "/") // SQLite would take what follows for a host
	}
	return source{
		dialect: SQLite, driver: "sqlite",
		dsn:      "file:" + strings.NewReplacer("%", "%25", "#", "%23").Replace(path) + "?" + query.Encode(),
		inMemory: path == ":memory:" || query.Get("mode") == "memory",
	}, nil
}

func setDefaults(query url.Values, defaults map[string]string) {
	for name, value := range defaults {
		if !query.Has(name) {
			query.Set(name, value)
		}
	}
}
