package server_test

import (
	"net/url"
	"os"
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/golang-jwt/jwt/v5"
	"github.com/rs/zerolog"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/server"
)

var withGrants = server.Options{Token: token, GrantSecrets: []string{"new secret", "old secret"}}

func sign(t *testing.T, method jwt.SigningMethod, key any, claims jwt.MapClaims) string {
	t.Helper()
	signed, err := jwt.NewWithClaims(method, claims).SignedString(key)
	require.NoError(t, err)
	return signed
}

func claimsUntil(exp time.Time) jwt.MapClaims {
	return jwt.MapClaims{"exp": exp.Unix(), "sub": 7, "jti": 5, "keys": []string{"doc/ann"}, "prefixes": []string{"doc/team/1/", "narrow/"}}
}

func TestGrantReadsWhatItCoversAndNoMore(t *testing.T) {
	t.Parallel()
	n := startFleet(t).node(withGrants)

	for _, secret := range withGrants.GrantSecrets {
		grant := sign(t, jwt.SigningMethodHS256, []byte(secret), claimsUntil(time.Now().Add(time.Hour)))
		n.get("/v1/values/doc/ann?fresh=true&grant=" + grant).is("ann")
		n.get("/v1/values/doc/team/1/plan", bearer(grant)).is("team/1/plan")
		n.get("/v1/values/board/1", bearer(grant)).is("1")
		require.Equal(t, "ann", n.watch("key=doc/ann&grant="+grant).next().Key)
		n.watch("aggregate=narrow&grant=" + grant)
		for _, path := range []string{
			"/v1/values/doc/anna", "/v1/values/doc/team/12/plan", "/v1/values/doc", "/v1/values/board/1?fresh=true",
			"/v1/watch?key=doc/ann&key=doc/bob", "/v1/watch?aggregate=doc", "/v1/status", "/v1/inspect/doc/ann",
		} {
			n.get(path, bearer(grant)).fails(403, "forbidden")
		}
		n.post(`{"aggregate":"doc","key":"ann"}`, bearer(grant)).fails(403, "forbidden")
	}
}

func TestAGrantedPrefixNeverEndsInsideAWord(t *testing.T) {
	t.Parallel()
	n := startFleet(t).node(withGrants)
	grant := sign(t, jwt.SigningMethodHS256, []byte("new secret"), jwt.MapClaims{
		"exp": time.Now().Add(time.Hour).Unix(), "prefixes": []string{"doc/team-7", "doc/zoë", "doc/user:"},
	})
	for _, key := range []string{"team-7", "team-7/sales", "zoë/inbox", "user:9"} {
		n.get("/v1/values/doc/"+url.PathEscape(key), bearer(grant)).is(key)
		require.Equal(t, key, n.watch("key=doc/"+url.QueryEscape(key)+"&grant="+grant).next().Key)
	}
	for _, key := range []string{"team-70", "team-70/sales", "team-7-old", "zoëy"} {
		n.get("/v1/values/doc/"+url.PathEscape(key), bearer(grant)).fails(403, "forbidden")
		n.get("/v1/watch?key=doc/"+url.QueryEscape(key), bearer(grant)).fails(403, "forbidden")
		n.get("/v1/watch?aggregate=doc&prefix="+url.QueryEscape(key), bearer(grant)).fails(403, "forbidden")
	}
	n.watch("aggregate=doc&prefix=team-7/&grant=" + grant)
	require.Contains(t, n.get("/v1/watch?aggregate=doc&prefix=team-7", bearer(grant)).fails(403, "forbidden"), `"team-7/"`)
}

func TestBadGrantIsRefusedAndNeverLogged(t *testing.T) {
	t.Parallel()
	log, err := os.Create(filepath.Join(t.TempDir(), "log"))
	require.NoError(t, err)
	defer log.Close()
	opts := withGrants
	opts.Logger = zerolog.New(log)
	f := startFleet(t)
	n := f.node(opts)
	secret, good := []byte("new secret"), claimsUntil(time.Now().Add(time.Hour))
	extended := jwt.NewWithClaims(jwt.SigningMethodHS256, good)
	extended.Header["crit"], extended.Header["once"] = []string{"once"}, true
	critical, err := extended.SignedString(secret)
	require.NoError(t, err)

	for grant, cause := range map[string]string{
		sign(t, jwt.SigningMethodHS256, secret, claimsUntil(time.Now().Add(-time.Second))):             "expired",
		sign(t, jwt.SigningMethodHS256, secret, jwt.MapClaims{"keys": "doc/ann"}):                      "no exp",
		sign(t, jwt.SigningMethodHS256, secret, jwt.MapClaims{"exp": time.Now().UnixMilli()}):          "milliseconds",
		sign(t, jwt.SigningMethodHS256, secret, jwt.MapClaims{"exp": good["exp"], "nbf": good["exp"]}): "nbf",
		sign(t, jwt.SigningMethodHS256, secret, jwt.MapClaims{"exp": good["exp"], "keys": 7}):          "lists of strings",
		sign(t, jwt.SigningMethodHS256, secret, jwt.MapClaims{"exp": good["exp"], "aud": "billing"}):   "SETTLE_GRANT_AUDIENCE",
		critical: "crit",
		sign(t, jwt.SigningMethodNone, jwt.UnsafeAllowNoneSignatureType, good): "HS256",
		sign(t, jwt.SigningMethodHS512, secret, good):                          "HS256",
		sign(t, jwt.SigningMethodHS256, []byte("a guess"), good):               "grant secret",
	} {
		require.Contains(t, n.get("/v1/values/doc/ann?grant="+grant).fails(401, "unauthorized"), cause)
		require.Contains(t, n.get("/v1/watch?key=doc/ann", bearer(grant)).fails(401, "unauthorized"), cause)
		logged, err := os.ReadFile(log.Name())
		require.NoError(t, err)
		require.Contains(t, string(logged), "/v1/values/doc/ann")
		require.NotContains(t, string(logged), strings.Split(grant, ".")[1])
	}
	emptySecret := sign(t, jwt.SigningMethodHS256, []byte{}, good)
	f.node(server.Options{Token: token}).get("/v1/values/doc/ann?grant="+emptySecret).fails(401, "unauthorized")
}

func TestStreamClosesWhenItsGrantExpires(t *testing.T) {
	t.Parallel()
	f := startFleet(t)
	n := f.node(withGrants)
	f.rebuild("doc", "ann", text("ann"))
	exp := time.Now().Add(3 * time.Second).Truncate(time.Second)

	stream := n.watch("key=doc/ann&grant=" + sign(t, jwt.SigningMethodHS256, []byte("new secret"), claimsUntil(exp)))
	stream.next()
	stream.ends()
	require.False(t, time.Now().Before(exp))
}
