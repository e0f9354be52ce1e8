package server

import (
	"crypto/sha256"
	"crypto/subtle"
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
	"time"

	"github.com/settle/settle/event"
)

// An Action is a kind of thing that a request asks to do.
type Action string

// The actions that [Options.Authorize] decides on.
const (
	Read       Action = "read"       // get or watch values
	Invalidate Action = "invalidate" // asked once for each invalidation
	Operate    Action = "operate"    // status, inspect, metrics and the dashboard
)

// An Access is one thing that a request asks to do. Like an invalidation, it has
// at most one of Key, Prefix and All.
type Access struct {
	Action    Action
	Aggregate string
	Key       string
	Prefix    string // it concerns every key that begins with this
	All       bool   // it concerns every key, or with a tag may
}

func (a Access) isOneKey() bool { return a.Prefix == "" && !a.All }

func checkAccessOptions(opts Options) error {
	if slices.Contains(opts.GrantSecrets, "") {
		return fmt.Errorf("%w: a grant secret is empty, so anyone could sign with it", event.ErrInvalid)
	}
	for _, origin := range opts.CORSOrigins {
		if u, err := url.Parse(origin); origin != "*" && (err != nil || u.Host == "" || u.Path != "") {
			return fmt.Errorf("%w: the CORS origin %q is not like https://app.example, with no path or last slash", event.ErrInvalid, origin)
		}
	}
	return nil
}

// isOpen reports whether the server asks for no credential.
func (s *Server) isOpen() bool { return s.opts.Token == "" && s.opts.Authorize == nil }

// A caller is who sent a request.
type caller struct {
	server  *Server
	request *http.Request
	came    time.Time
	trusted bool // may do anything
	grant   *grant
}

// identify fails if the request shows a credential that is not valid, or comes from
// a page that could be using the browser's place on the network.
func (s *Server) identify(r *http.Request) (caller, error) {
	who := caller{server: s, request: r, came: time.Now()}
	if s.isOpen() && !isLoopback(r.Host) {
		return who, problemForbidden.with("with no token set, the server answers only as localhost; set SETTLE_TOKEN to use another name")
	}
	scheme, bearer, _ := strings.Cut(r.Header.Get("Authorization"), " ")
	bearer = strings.TrimSpace(bearer)
	if !strings.EqualFold(scheme, "Bearer") {
		bearer = ""
	}
	if s.isToken(bearer) {
		who.trusted = true
		return who, nil
	}
	// A browser sends a password, or an app's cookie, on a foreign page's behalf too.
	_, password, _ := r.BasicAuth()
	if s.isForeign(r) && (s.isOpen() || password != "" || r.Method == http.MethodPost && s.opts.Authorize != nil) {
		return who, problemForbidden.with("a page of another origin may not call this; list it in SETTLE_CORS_ORIGINS")
	}
	if s.isToken(password) && r.Method != http.MethodPost {
		who.trusted = true
		return who, nil
	}

	var signed string
	if r.URL.RawQuery != "" {
		signed = r.URL.Query().Get("grant")
	}
	if signed == "" && bearer == "" || signed == "" && s.isOpen() && len(s.opts.GrantSecrets) == 0 {
		who.trusted = s.isOpen()
		return who, nil
	}
	var err error
	if signed != "" {
		who.grant, err = s.parseGrant(signed)
	} else if who.grant, err = s.parseGrant(bearer); s.opts.Authorize != nil {
		err = nil // the bearer token may be the app's own
	}
	return who, err
}

func (s *Server) isToken(shown string) bool {
	// Hashing first hides the token's length too.
	got, want := sha256.Sum256([]byte(shown)), sha256.Sum256([]byte(s.opts.Token))
	return s.opts.Token != "" && subtle.ConstantTimeCompare(got[:], want[:]) == 1
}

// isLoopback defeats DNS rebinding: a foreign page's requests carry its own name as Host.
func isLoopback(host string) bool {
	name := strings.ToLower((&url.URL{Host: host}).Hostname())
	addr, err := netip.ParseAddr(name)
	return name == "localhost" || strings.HasSuffix(name, ".localhost") || err == nil && addr.IsLoopback()
}

// isForeign reports whether a browser sent the request for a page of an origin that is not allowed.
func (s *Server) isForeign(r *http.Request) bool {
	site := r.Header.Get("Sec-Fetch-Site")
	if site == "same-origin" {
		return false
	}
	if origin := r.Header.Get("Origin"); origin != "" {
		u, err := url.Parse(origin)
		// "*" opens the API to every page, but does not lend them the app's signed-in user.
		_, _, password := r.BasicAuth()
		borrowed := s.opts.Authorize != nil && slices.Contains(s.opts.CORSOrigins, "*") && (password || r.Header.Get("Cookie") != "")
		return (err != nil || u.Host != r.Host) && (s.cors == nil || borrowed || !s.cors.OriginAllowed(r))
	}
	// A script or image tag sends no Origin. A followed link shows the page nothing.
	return site != "" && site != "none" && r.Header.Get("Sec-Fetch-Dest") != "document"
}

// may says why the caller's credential does not allow an access, if it does not.
func (who caller) may(access Access) error {
	authorize := who.server.opts.Authorize
	switch {
	case who.trusted, who.grant != nil && who.grant.allows(access), authorize != nil && authorize(who.request, access):
		return nil
	case who.grant != nil && access.Prefix != "" && who.grant.allows(Access{Action: access.Action, Aggregate: access.Aggregate, Prefix: access.Prefix + "/"}):
		return problemForbidden.with("the grant does not cover all keys that begin so; watch the prefix %q", access.Prefix+"/")
	case who.grant != nil:
		return problemForbidden.with("the grant does not cover this")
	case authorize != nil:
		return problemForbidden.with("this is not allowed")
	}
	return problemUnauthorized.with("send the token, or for a read a grant, as \"Authorization: Bearer ...\"")
}

// admit checks an access against the aggregate's definition. Only those who
// may have the access learn whether the aggregate exists.
func (who caller) admit(access Access, publicWillDo bool) error {
	if err := event.CheckAggregate(access.Aggregate); err != nil {
		return err
	}
	known, err := who.server.catalog.find(who.request.Context(), access.Aggregate, who.came)
	if err != nil {
		return err
	}
	if known == nil || !known.public || !publicWillDo {
		if err := who.may(access); err != nil {
			return err
		}
	}
	if known == nil {
		return problemUnknown.with("no worker has announced an aggregate named %q", access.Aggregate)
	}
	if err := event.CheckKey(access.Key); err != nil || !access.isOneKey() {
		return err
	}
	misfit := known.pattern.Check(access.Key)
	if misfit == nil {
		return nil
	}
	// The catalogue has the pattern of whichever replica started last.
	if accepted, err := known.others.Accept(who.request.Context(), access.Key); accepted || err != nil {
		return err
	}
	return problemInvalid.with("%s: %v", access.Aggregate, misfit)
}
