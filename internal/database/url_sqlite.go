package database

import (
	"errors"
	"fmt"
	"net/url"
	"strings"
)

func sqlite(rest string) (parsedDSN, error) {
	path, rawQuery, _ := strings.Cut(strings.TrimPrefix(rest, "//"), "?")
	path = strings.TrimPrefix(path, "file:")
	if path == "" {
		return parsedDSN{}, errors.New("the URL names no file; write sqlite:path/to/app.db")
	}
	query, err := url.ParseQuery(rawQuery)
	if err != nil {
		return parsedDSN{}, fmt.Errorf("sqlite URL: %w", err)
	}
	isInMemory := path == ":memory:" || query.Get("mode") == "memory"
	if !isInMemory { // or a mistyped path would be a new, empty database
		setDefaults(query, map[string]string{"mode": "rw"})
	}
	drop(query, ofOtherPools...)
	// A transaction that starts as a reader cannot wait to become a writer.
	setDefaults(query, map[string]string{"_busy_timeout": "10000", "_txlock": "immediate", "_time_format": "sqlite"})
	if strings.HasPrefix(path, "//") {
		path = "/" + strings.TrimLeft(path, "/") // SQLite would take what follows for a host
	}
	return parsedDSN{
		dialect: SQLite, driver: "sqlite",
		dsn:      "file:" + strings.NewReplacer("%", "%25", "#", "%23").Replace(path) + "?" + query.Encode(),
		inMemory: isInMemory, path: path, address: path,
	}, nil
}
