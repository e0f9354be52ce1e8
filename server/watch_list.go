package server

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"

	"golang.org/x/sync/errgroup"

	"github.com/settle/settle/client"
)

const (
	maxListedKeys     = 10_000
	maxListedPrefixes = 100
)

// A watchList is the body of POST /v1/watch: all that a page shows, for one stream.
type watchList struct {
	Keys     []string          `json:"keys"`     // AGG/KEY
	Prefixes []string          `json:"prefixes"` // AGG/PREFIX
	Versions map[string]int64  `json:"versions"` // that the caller holds, by key
	Cursors  map[string]string `json:"cursors"`  // to resume from, by prefix
}

// A refusal leaves out one entry of a list. The others are watched all the same,
// since they may belong to other parts of the page.
type refusal struct {
	Key    *string `json:"key,omitempty"`
	Prefix *string `json:"prefix,omitempty"`
	Error  problem `json:"error"`
}

func readWatchList(w http.ResponseWriter, r *http.Request, query url.Values) (list watchList, err error) {
	body, err := readBody(w, r)
	if err != nil {
		return list, err
	}
	isReadable := decodeBody(body, &list)
	list.Keys = append(list.Keys, query["key"]...)
	switch {
	case !isReadable, len(list.Keys)+len(list.Prefixes) == 0, query.Has("aggregate"), query.Has("prefix"):
		return list, problemInvalid.with(`list what to watch in a JSON object in UTF-8, such as {"keys": ["AGG/KEY"], "prefixes": ["AGG/PREFIX"]}`)
	case len(list.Keys) > maxListedKeys:
		return list, problemTooLarge.with("%d keys are over the limit of %d; watch a prefix", len(list.Keys), maxListedKeys)
	case len(list.Prefixes) > maxListedPrefixes:
		return list, problemTooLarge.with("%d prefixes are over the limit of %d", len(list.Prefixes), maxListedPrefixes)
	}
	return list, nil
}

// addList adds the parts of a POST.
func (sub *subscription) addList(who caller, w http.ResponseWriter, query url.Values) error {
	list, err := readWatchList(w, who.request, query)
	if err != nil {
		return err
	}
	var refs []client.Ref
	held := map[client.Ref]int64{}
	for _, named := range list.Keys {
		ref, err := sub.admitKey(who, named)
		switch _, twice := held[ref]; {
		case err == nil && !twice:
			refs, held[ref] = append(refs, ref), list.Versions[named]
		case err != nil && isPassing(err):
			return err
		case err != nil:
			sub.refusals = append(sub.refusals, refusal{Key: &named, Error: problemOf(err)})
		}
	}
	for chunk := range slices.Chunk(refs, client.MaxWatchKeys) {
		sub.parts = append(sub.parts, part{refs: chunk, held: held})
	}
	for place, named := range list.Prefixes {
		aggregate, prefix, _ := strings.Cut(named, "/")
		switch err := sub.admitPrefix(who, aggregate, prefix); {
		case err == nil:
			sub.parts = append(sub.parts, part{aggregate: aggregate, prefix: prefix, place: place, resume: list.Cursors[named]})
		case isPassing(err):
			return err
		default:
			sub.refusals = append(sub.refusals, refusal{Prefix: &named, Error: problemOf(err)})
		}
	}
	return nil
}

// followList runs every part on the one stream, until ctx ends or any of them fails.
func (s *Server) followList(ctx context.Context, sub subscription, out *stream) error {
	out.begin("")
	for _, refused := range sub.refusals {
		data, err := json.Marshal(refused)
		if err != nil {
			return err
		}
		out.send("", fmt.Appendf(nil, "event: refused\ndata: %s\n\n", data))
	}

	var started atomic.Int64
	parts, ctx := errgroup.WithContext(ctx)
	for _, p := range sub.parts {
		ready := func(cursor string) {
			if id := p.idOf(cursor); id != "" {
				out.send(id, []byte("\n"))
			}
			if started.Add(1) == int64(len(sub.parts)) {
				out.send("", []byte("event: ready\ndata: {}\n\n"))
			}
		}
		parts.Go(func() error {
			return s.relay(ctx, sub, p, ready, func(cursor string, frame []byte) { out.send(p.idOf(cursor), frame) })
		})
	}
	return parts.Wait()
}

// idOf says which prefix a cursor belongs to. Named keys need none: they resume from their versions.
func (p part) idOf(cursor string) string {
	if p.isNamed() || cursor == "" {
		return ""
	}
	return strconv.Itoa(p.place) + "/" + cursor
}
