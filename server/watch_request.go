package server

import (
	"net/http"
	"net/url"
	"slices"
	"strings"

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
)

// A subscription is what one request to /v1/watch asks for.
type subscription struct {
	parts      []part // a GET has exactly one
	aggregates []string
	values     bool
	who        caller

	listed   bool      // it is a POST
	refusals []refusal // what it lists but may not watch
}

// A part is what one loop of the client can watch: refs, or else an aggregate's
// keys under a prefix.
type part struct {
	refs []client.Ref
	held map[client.Ref]int64

	aggregate, prefix string
	place             int // among the prefixes of a POST

	resume string
}

func (p part) isNamed() bool { return p.refs != nil }

func (s *Server) subscriptionOf(w http.ResponseWriter, r *http.Request) (sub subscription, err error) {
	who, err := s.identify(r)
	if err != nil {
		return sub, err
	}
	query, err := queryOf(r)
	if err != nil {
		return sub, err
	}
	sub = subscription{who: who, listed: r.Method == http.MethodPost}
	if sub.values, err = flag(query, "values"); err != nil {
		return sub, err
	}
	if sub.listed {
		err = sub.addList(who, w, query)
	} else {
		err = sub.addQuery(who, query)
	}
	return sub, err
}

// addQuery adds the one part of a GET, all of which must be allowed.
func (sub *subscription) addQuery(who caller, query url.Values) (err error) {
	keys, aggregates, prefixes := query["key"], query["aggregate"], query["prefix"]
	byKey := len(keys) > 0 && len(aggregates) == 0 && len(prefixes) == 0
	byAggregate := len(keys) == 0 && len(aggregates) == 1 && len(prefixes) <= 1

	p := part{resume: who.request.Header.Get("Last-Event-ID")}
	switch {
	case len(keys) > client.MaxWatchKeys:
		return problemTooLarge.with("%d keys are over the limit of %d for one GET; watch a prefix, or POST them", len(keys), client.MaxWatchKeys)
	case byAggregate:
		p.aggregate, p.prefix = aggregates[0], query.Get("prefix")
		err = sub.admitPrefix(who, p.aggregate, p.prefix)
	case byKey:
		p.refs = make([]client.Ref, len(keys))
		for i := 0; i < len(keys) && err == nil; i++ {
			p.refs[i], err = sub.admitKey(who, keys[i])
		}
	default:
		return problemInvalid.with("give key=AGG/KEY, once or more, or else one aggregate=AGG with at most one prefix")
	}
	sub.parts = []part{p}
	return err
}

func (sub *subscription) admitKey(who caller, named string) (client.Ref, error) {
	aggregate, key, _ := strings.Cut(named, "/")
	return client.Ref{Aggregate: aggregate, Key: key}, sub.admit(who, Access{Action: Read, Aggregate: aggregate, Key: key})
}

func (sub *subscription) admitPrefix(who caller, aggregate, prefix string) error {
	if err := event.CheckKey(prefix); err != nil {
		return err
	}
	return sub.admit(who, Access{Action: Read, Aggregate: aggregate, Prefix: prefix, All: prefix == ""})
}

func (sub *subscription) admit(who caller, access Access) error {
	err := who.admit(access, true)
	if err == nil && !slices.Contains(sub.aggregates, access.Aggregate) {
		sub.aggregates = append(sub.aggregates, access.Aggregate)
	}
	return err
}

// isPassing reports whether the same request may succeed later.
func isPassing(err error) bool { return problemOf(err).Status == http.StatusServiceUnavailable }
