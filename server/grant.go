package server

import (
	"errors"
	"slices"
	"strings"

	"github.com/golang-jwt/jwt/v5"
)

// A grant lets a browser read private keys. The app signs it.
type grant struct {
	jwt.RegisteredClaims
	Keys     jwt.ClaimStrings `json:"keys"`     // AGG/KEY
	Prefixes jwt.ClaimStrings `json:"prefixes"` // AGG/PREFIX
}

func parseGrant(signed string, secrets []string) (*grant, error) {
	var keys jwt.VerificationKeySet
	for _, secret := range secrets {
		keys.Keys = append(keys.Keys, []byte(secret))
	}
	g := new(grant)
	_, err := jwt.ParseWithClaims(signed, g, func(*jwt.Token) (any, error) { return keys, nil },
		jwt.WithValidMethods([]string{jwt.SigningMethodHS256.Alg()}), jwt.WithExpirationRequired())
	switch {
	case err == nil:
		return g, nil
	case errors.Is(err, jwt.ErrTokenExpired):
		return nil, problemUnauthorized.with("the grant has expired")
	case errors.Is(err, jwt.ErrTokenRequiredClaimMissing):
		return nil, problemUnauthorized.with("the grant has no exp claim")
	}
	return nil, problemUnauthorized.with("the credential is neither the token nor a grant signed with HS256 and the grant secret")
}

func (g *grant) allows(access Access) bool {
	lists := func(claims []string, fits func(key string) bool) bool {
		return slices.ContainsFunc(claims, func(claim string) bool {
			aggregate, key, _ := strings.Cut(claim, "/")
			return aggregate == access.Aggregate && fits(key)
		})
	}
	return access.Action == Read && (lists(g.Prefixes, func(prefix string) bool { return strings.HasPrefix(access.Key, prefix) }) ||
		!access.Prefix && lists(g.Keys, func(key string) bool { return key == access.Key }))
}
