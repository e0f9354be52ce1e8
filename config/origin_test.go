package config_test

import (
	"testing"

	"github.com/stretchr/testify/require"
)

func TestAVariableChangesTheOriginUnlessItOnlySaysWhoAsks(t *testing.T) {
	const query, endpoint = `sql: {database: main, query: "select $1", `, `http: {url: "http://app/{key}", `
	origin := func(handler, value string) string {
		env := []string{"URL=http://app:" + value + "@app/r", "REPORT=http://app/r?currency=" + value}
		for _, name := range []string{"X", "APP_API_KEY", "db_password", "AUTH_TOKEN", "TOKEN_SYMBOL", "SORT_KEY", "SALT_SECRET", "HOSTNAME", "POD_NAME", "API_HOSTNAME"} {
			env = append(env, name+"="+value)
		}
		return mustParse(t, `{databases: {main: "postgres://db/app"}, aggregates: {a: {`+handler+`}}}`, env...).Aggregates[0].Origin
	}
	for handler, counts := range map[string]bool{
		query + `args: ["${X}"]}`:                                       true,
		query + `args: ["${SALT_SECRET}"]}`:                             true,
		query + `args: ["{key}"], settings: {app.region: "${X}"}}`:      true,
		query + `args: ["${X}"], result: none}`:                         false,
		`http: {url: "http://${X}/{key}"}`:                              true,
		`http: {url: "http://app/${AUTH_TOKEN}/{key}"}`:                 true,
		`http: {url: "http://app/{key}?currency=${X}"}`:                 true,
		`http: {url: "http://app/{key}?of=${TOKEN_SYMBOL}"}`:            true,
		`http: {url: "http://app/{key}?by=${SORT_KEY}"}`:                true,
		`http: {url: "${REPORT}&id={key}"}`:                             true,
		`http: {url: "${UNSET:-http://app/r?currency=}${X}"}`:           true,
		`http: {url: "http://app/{key}?t=${AUTH_TOKEN}&currency=${X}"}`: true,
		`http: {url: "http://app/{key}?t=${AUTH_TOKEN}"}`:               false,
		`http: {url: "http://app:${X}@app/{key}"}`:                      false,
		`http: {url: "${URL}/{key}"}`:                                   false,
		endpoint + `headers: {Accept-Language: "${X}"}}`:                true,
		endpoint + `headers: {authorization: "Bearer ${X}"}}`:           false,
		endpoint + `headers: {X-Api-Key: "${X}"}}`:                      false,
		endpoint + `headers: {Cookie: "k=${APP_API_KEY}"}}`:             false,
		endpoint + `headers: {User-Agent: "${HOSTNAME} ${POD_NAME}"}}`:  false,
		endpoint + `headers: {Host: "${API_HOSTNAME}"}}`:                true,
		endpoint + `body: '{"currency": "${X}"}'}`:                      true,
		endpoint + `body: '{"password": "${db_password}"}'}`:            false,
		endpoint + `body: '{"currency": "${X}"}', result: none}`:        false,
	} {
		require.Equal(t, counts, origin(handler, "old") != origin(handler, "new"), handler)
	}
}
