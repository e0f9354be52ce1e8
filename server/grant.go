package server

import (
	"encoding/json"
	"errors"
	"slices"
	"strings"
	"unicode"
	"unicode/utf8"

	"github.com/golang-jwt/jwt/v5"
)

// A grant lets a browser read private keys. The app signs it.
type grant struct {
	jwt.RegisteredClaims
	// These hide the registered ones, which must be strings; apps often give numbers.
	Subject json.RawMessage `json:"sub"`
	ID      json.RawMessage `json:"jti"`
	Issuer  json.RawMessage `json:"iss"`

	Keys     jwt.ClaimStrings `json:"keys"`     // AGG/KEY
	Prefixes jwt.ClaimStrings `json:"prefixes"` // AGG/PREFIX
}

func (s *Server) parseGrant(signed string) (*grant, error) {
	var keys jwt.VerificationKeySet
	for _, secret := range s.opts.GrantSecrets {
		keys.Keys = append(keys.Keys, []byte(secret))
	}
	g := new(grant)
	token, err := jwt.ParseWithClaims(signed, g, func(*jwt.Token) (any, error) { return keys, nil },
		jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Alg()}), jwt.WithExpirationRequired())
	switch {
	case err == nil:
		if err := g.check(token.Header, s.opts.GrantAudience); err != nil {
			return nil, err
		}
		return g, nil
	case errors.Is(err, jwt.ErrTokenExpired):
		return nil, problemUnauthorized.with("the grant has expired")
	case errors.Is(err, jwt.ErrTokenNotValidYet):
		return nil, problemUnauthorized.with("the grant's nbf has not come yet")
	case errors.Is(err, jwt.ErrTokenMalformed) && strings.Count(signed, ".") == 2:
		return nil, problemUnauthorized.with("the grant cannot be read; exp is a number, and keys and prefixes are lists of strings")
	case errors.Is(err, jwt.ErrTokenRequiredClaimMissing):
		return nil, problemUnauthorized.with("the grant has no exp claim")
	}
	return nil, problemUnauthorized.with("the credential is neither the token nor a grant signed with HS256 and the grant secret")
}

// check refuses a well-signed token that was not meant for this service as it is.
func (g *grant) check(header map[string]any, audience string) error {
	_, needsExtension := header["crit"]
	switch {
	case needsExtension:
		return problemUnauthorized.with("the grant's header has crit, and Settle knows no extension of JWT")
	case g.ExpiresAt.Year() > 9999:
		return problemUnauthorized.with("the grant's exp looks like milliseconds; give seconds since 1970")
	case audience == "" && len(g.Audience) > 0:
		return problemUnauthorized.with("the grant has an aud, and this service has no name; leave aud out, or set SETTLE_GRANT_AUDIENCE")
	case audience != "" && !slices.Contains(g.Audience, audience):
		return problemUnauthorized.with("the grant's aud does not name this service")
	}
	return nil
}

func (g *grant) allows(access Access) bool {
	lists := func(claims []string, fits func(key string) bool) bool {
		return slices.ContainsFunc(claims, func(claim string) bool {
			aggregate, key, _ := strings.Cut(claim, "/")
			return aggregate == access.Aggregate && fits(key)
		})
	}
	return access.Action == Read && (lists(g.Prefixes, func(prefix string) bool { return covers(prefix, access) }) ||
		access.isOneKey() && lists(g.Keys, func(key string) bool { return key == access.Key }))
}

// covers reports whether a granted prefix has all keys of an access. It never ends inside
// a word, or team-7 would cover team-70.
func covers(prefix string, access Access) bool {
	last, _ := utf8.DecodeLastRuneInString(prefix)
	if !unicode.In(last, unicode.Letter, unicode.Number, unicode.Mark) {
		return strings.HasPrefix(access.Key+access.Prefix, prefix)
	}
	return access.isOneKey() && access.Key == prefix || strings.HasPrefix(access.Key+access.Prefix, prefix+"/")
}
