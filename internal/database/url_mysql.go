package database

import (
	"cmp"
	"errors"
	"fmt"
	"math"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"
)

// ZoneParameter takes a URL's timezone to the package drivers.
const ZoneParameter = "settle_zone"

// TakesWritesParameter is how a URL says that the app writes to its server, though that also replicates from another.
const TakesWritesParameter = "takes_writes"

func mysql(rest string) (parsedDSN, error) {
	u, query, err := serverURL("mysql:" + rest)
	if err != nil {
		return parsedDSN{}, err
	}
	address := "tcp(" + net.JoinHostPort(cmp.Or(u.Hostname(), "127.0.0.1"), cmp.Or(u.Port(), "3306")) + ")"
	if socket := take(query, "socket", "unix_socket"); socket != "" {
		address = "unix(" + strings.Trim(socket, "()") + ")"
	}
	password, _ := u.User.Password()
	user, password := cmp.Or(take(query, "user"), u.User.Username()), cmp.Or(take(query, "password"), password)
	if err := translateMySQL(query); err != nil {
		return parsedDSN{}, err
	}
	hasOwnZone := query.Has("time_zone") && !slices.Contains([]string{"'+00:00'", "'UTC'"}, query.Get("time_zone"))
	// The server's own defaults could cut a result short, keep an old snapshot open, or write another character set.
	setDefaults(query, map[string]string{"sql_select_limit": strconv.FormatUint(math.MaxUint64, 10), "autocommit": "1"})
	if !query.Has("charset") && !query.Has("collation") {
		setDefaults(query, map[string]string{"charset": "utf8mb4", "collation": "utf8mb4_general_ci"})
	}
	// Times come as text, since the driver would turn 0000-00-00 into another date.
	setDefaults(query, map[string]string{
		"timeout": "10s", "time_zone": "'+00:00'", "tinyInt1IsBool": "true", "rejectReadOnly": "true", "parseTime": strconv.FormatBool(query.Has("loc")),
	})
	// The driver does not unescape the list in charset=utf8mb4,utf8.
	params := strings.ReplaceAll(query.Encode(), "%2C", ",")
	dsn := fmt.Sprintf("%s:%s@%s/%s?%s", user, password, address, url.PathEscape(strings.TrimPrefix(u.Path, "/")), params)
	return parsedDSN{dialect: MySQL, driver: MySQLDriver, dsn: dsn, address: address + u.Path, hasOwnZone: hasOwnZone}, nil
}

var tlsOfMode = map[string]string{
	"disabled": "false", "preferred": "preferred", "required": "skip-verify", "verify_identity": "true",
	"strict": "true", "accept_invalid_certs": "skip-verify", // Prisma's
}

// translateMySQL turns other clients' parameters into the driver's.
func translateMySQL(query url.Values) error {
	for name := range query {
		lower := strings.ToLower(name)
		if !strings.HasPrefix(lower, "ssl") && lower != "usessl" {
			continue
		}
		tls := tlsOfMode[strings.ToLower(take(query, name))]
		if tls == "" { // the driver would connect in the clear, and send it as a SET statement
			return fmt.Errorf("the MySQL driver has no parameter %q with this value; write tls=true, tls=skip-verify or tls=false", name)
		}
		setDefaults(query, map[string]string{"tls": tls})
	}
	if seconds := take(query, "connect_timeout"); seconds != "" {
		setDefaults(query, map[string]string{"timeout": seconds + "s"})
	}
	if charset := take(query, "encoding"); charset != "" {
		setDefaults(query, map[string]string{"charset": charset})
	}
	if zone := strings.ReplaceAll(take(query, "timezone"), " ", "+"); zone != "" {
		if _, err := Zone(zone); err != nil {
			return err
		}
		query.Set(ZoneParameter, zone)
		query.Set("time_zone", "'"+zone+"'")
	}
	drop(query, "read_timeout", "write_timeout", "binary_prefix", "use_unicode")
	drop(query, ofOtherPools...)
	return nil
}

// Zone reads a name such as Europe/Berlin, or an offset such as +05:30.
func Zone(text string) (*time.Location, error) {
	if t, err := time.Parse("-07:00", text); err == nil {
		_, offset := t.Zone()
		return time.FixedZone(text, offset), nil
	}
	zone, err := time.LoadLocation(text)
	if err != nil || text == "Local" {
		return nil, errors.New("timezone is neither a name such as Europe/Berlin nor an offset such as +05:30")
	}
	return zone, nil
}
