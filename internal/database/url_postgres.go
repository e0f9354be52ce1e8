package database

import (
	"cmp"
	"errors"
	"net/url"
	"os"
	"regexp"
	"strings"

	"github.com/settle/settle/internal/database/sqltext"
)

// socketAsHost matches a directory in the host's place, which libpq allows and net/url does not.
var socketAsHost = regexp.MustCompile(`^(//(?:[^/?#]*@)?)(%2[fF][^/?:@]*)(?::(\d+))?([/?].*)?$`)

func postgres(rest string) (parsedDSN, error) {
	socket := socketAsHost.FindStringSubmatch(rest)
	if socket != nil {
		rest = socket[1] + "localhost" + socket[4]
	}
	// PostgreSQL does not read + as a space.
	before, rawQuery, _ := strings.Cut(rest, "?")
	if rawQuery != "" {
		rest = before + "?" + strings.ReplaceAll(rawQuery, "+", "%2B")
	}
	u, query, err := serverURL("postgres:" + rest)
	if err != nil {
		return parsedDSN{}, err
	}
	if socket != nil {
		directory, _ := url.PathUnescape(socket[2])
		u.Host = ""
		setDefaults(query, map[string]string{"host": directory, "port": cmp.Or(socket[3], "5432")})
	}
	if err := translatePostgres(query); err != nil {
		return parsedDSN{}, err
	}
	// With no named or cached statement, none outlives a migration, and a pooler may hand out any session.
	setDefaults(query, map[string]string{"connect_timeout": "10", "default_query_exec_mode": "exec"})
	u.Path, u.RawQuery = cmp.Or(u.Path, "/"), strings.ReplaceAll(query.Encode(), "+", "%20")
	// String escapes an @ in the password, where the driver would see the host begin.
	user := cmp.Or(query.Get("user"), u.User.Username(), os.Getenv("PGUSER"))
	address := strings.Join([]string{
		cmp.Or(query.Get("host"), u.Host, os.Getenv("PGHOST")), cmp.Or(query.Get("port"), os.Getenv("PGPORT")),
		cmp.Or(query.Get("dbname"), u.Path[1:], os.Getenv("PGDATABASE"), user),
	}, " ")
	return parsedDSN{dialect: Postgres, driver: PostgresDriver, dsn: u.String(), address: address, user: user}, nil
}

// translatePostgres turns other clients' parameters into the driver's.
func translatePostgres(query url.Values) error {
	set := func(name, value string) {
		if value != "" {
			setDefaults(query, map[string]string{name: value})
		}
	}
	// A pooler refuses search_path, and public is the default anyway.
	if schema := take(query, "schema"); schema != "public" {
		set("search_path", sqltext.Name(schema))
	}
	set("search_path", take(query, "schema_search_path", "currentSchema"))
	set("application_name", take(query, "fallback_application_name"))
	set("client_min_messages", take(query, "min_messages"))

	if query.Has("sslidentity") {
		return errors.New("the PostgreSQL driver cannot read sslidentity; give PEM files as sslcert and sslkey")
	}
	if query.Has("sslcert") && !query.Has("sslkey") && os.Getenv("PGSSLKEY") == "" { // Prisma's name for the authority
		set("sslrootcert", take(query, "sslcert"))
	}
	if take(query, "sslaccept") == "strict" {
		query.Set("sslmode", "verify-full")
	}
	ssl := take(query, "ssl")
	set("sslmode", cmp.Or(map[string]string{"true": "require", "false": "disable"}[ssl], ssl))
	if take(query, "gssencmode") == "require" {
		return errors.New("the PostgreSQL driver has no gssencmode=require; use sslmode")
	}
	// The driver takes all text for UTF-8, but does not ask for that. It keeps its connections alive.
	take(query, "encoding", "client_encoding")
	query.Set("client_encoding", "UTF8")
	drop(query, "keepalives", "keepalives_idle", "keepalives_interval", "keepalives_count", "tcp_user_timeout", "sslcompression")
	drop(query, ofOtherPools...)
	return nil
}
