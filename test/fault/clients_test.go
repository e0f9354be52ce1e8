package fault

import (
	"bufio"
	"bytes"
	"context"
	"encoding/json"
	"io"
	"net/http"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/event"
	"github.com/settle/settle/test/fault/history"
)

const (
	// direct, in place of a worker's number, sends straight to Redis.
	direct = workers

	readWait = 2500 * time.Millisecond
)

type response struct {
	status int // 0 if no whole answer came
	header http.Header
	body   []byte
}

func (f *fleet) request(ctx context.Context, worker int, method, path string, body []byte) response {
	ctx, cancel := context.WithTimeout(ctx, 2*readWait)
	defer cancel()
	req, err := http.NewRequestWithContext(ctx, method, f.daemons[worker].URL+path, bytes.NewReader(body))
	if err != nil {
		panic(err)
	}
	req.Header.Set("Content-Type", "application/json")
	resp, err := f.http.Do(req)
	if err != nil {
		return response{}
	}
	defer resp.Body.Close()
	if body, err = io.ReadAll(resp.Body); err != nil {
		return response{}
	}
	return response{resp.StatusCode, resp.Header, body}
}

// A receipt is what a read needs in order to see a write.
type receipt struct {
	write history.Write
	token event.Receipt
}

// write raises the subjects' counters, and sends that many invalidations of each
// in one call. It returns the last one's receipt, or nil if they were not accepted.
func (f *fleet) write(ctx context.Context, via, events int, subjects ...*subject) *receipt {
	var invs []event.Invalidation
	for _, s := range subjects {
		invs = append(invs, slices.Repeat([]event.Invalidation{{Aggregate: s.Aggregate, Key: s.Name}}, events)...)
	}
	return f.send(ctx, via, history.Write{Events: events}, invs, subjects)
}

// writePrefix is write with one invalidation for all the subjects.
func (f *fleet) writePrefix(ctx context.Context, via int, prefix string, subjects ...*subject) {
	f.send(ctx, via, history.Write{Events: 1, Prefix: true}, []event.Invalidation{{Aggregate: subjects[0].Aggregate, Prefix: prefix}}, subjects)
}

func (f *fleet) send(ctx context.Context, via int, w history.Write, invs []event.Invalidation, subjects []*subject) *receipt {
	f.locked(func() {
		for _, s := range subjects {
			s.count++
		}
	})
	from := f.now()
	tokens := f.emit(ctx, via, invs)
	w.Span, w.Accepted = f.since(from), len(tokens) == len(invs)
	f.locked(func() {
		f.totals.events += len(tokens)
		for _, s := range subjects {
			s.Writes = append(s.Writes, w)
		}
	})
	if !w.Accepted {
		return nil
	}
	return &receipt{w, tokens[len(tokens)-1]}
}

func (f *fleet) emit(ctx context.Context, via int, invs []event.Invalidation) []event.Receipt {
	if via == direct {
		tokens, err := f.client.Emit(ctx, invs...)
		if err != nil {
			return nil
		}
		return tokens
	}
	body, _ := json.Marshal(invs)
	var answer struct{ Receipts []event.Receipt }
	if resp := f.request(ctx, via, http.MethodPost, "/v1/invalidations", body); resp.status == http.StatusAccepted {
		_ = json.Unmarshal(resp.body, &answer)
	}
	return answer.Receipts
}

// read gets a value through a worker, and reports whether it got one. after may be nil.
func (f *fleet) read(ctx context.Context, via int, s *subject, after *receipt) bool {
	r := f.get(ctx, via, s.path(), after)
	f.locked(func() { s.Reads = append(s.Reads, r) })
	return r.Status == http.StatusOK
}

func (f *fleet) get(ctx context.Context, via int, path string, after *receipt) history.Read {
	return f.getWith(ctx, via, path, after, url.Values{})
}

func (f *fleet) getWith(ctx context.Context, via int, path string, after *receipt, query url.Values) (r history.Read) {
	query.Set("wait", readWait.String())
	r.Settled = query.Has("settled")
	if after != nil {
		r.After = &after.write
		query.Set("after", string(after.token))
	}
	from := f.now()
	resp := f.request(ctx, via, http.MethodGet, "/v1/values/"+path+"?"+query.Encode(), nil)
	r.Span, r.Status, r.Body = f.since(from), resp.status, strings.TrimSpace(strings.Trim(string(resp.body), `"`))
	r.Version, _ = strconv.ParseInt(resp.header.Get("Settle-Version"), 10, 64)
	r.Stale, r.Unproved = resp.header.Get("Settle-Stale") == "true", resp.header.Get("Settle-Unproved")
	if asOf, err := time.Parse(time.RFC3339, resp.header.Get("Settle-As-Of")); err == nil {
		r.AsOf = new(f.now() - time.Since(asOf))
	}
	return r
}

// tail records an aggregate's commits from its "rebuilt" stream.
func (f *fleet) tail(ctx context.Context, aggregate string) {
	for last := "0"; pause(ctx, 20*time.Millisecond); {
		streams, _ := f.rdb.XRead(ctx, &redis.XReadArgs{Streams: []string{redisKey(aggregate, "rebuilt"), last}, Block: 500 * time.Millisecond}).Result()
		for _, stream := range streams {
			for _, entry := range stream.Messages {
				last = entry.ID
				payload, _ := entry.Values["payload"].(string)
				n, now := f.notification(payload), time.Now()
				seen := now.Sub(f.start)
				f.update(n.Aggregate+"/"+n.Key, func(s *subject) {
					s.Commits = append(s.Commits, history.Commit{Span: history.Span{From: seen - now.Sub(n.BuiltAt), To: seen}, Version: n.Version})
				})
			}
		}
	}
}

func (f *fleet) notification(payload string) (n event.Notification) {
	if err := json.Unmarshal([]byte(payload), &n); err != nil {
		f.t.Errorf("notification %q: %v", payload, err)
	}
	return n
}

// A watcher follows /v1/watch as a browser would, moving to the next worker
// whenever its stream ends.
type watcher struct {
	name, query string
	connected   func()
	told        func(*subject) // called with the recorder locked
	lastEventID string
}

func (f *fleet) watch(ctx context.Context, via int, w *watcher) {
	for ; ctx.Err() == nil; via = (via + 1) % workers {
		f.follow(ctx, via, w)
		pause(ctx, 50*time.Millisecond)
	}
}

func (f *fleet) follow(ctx context.Context, via int, w *watcher) {
	req, err := http.NewRequestWithContext(ctx, http.MethodGet, f.daemons[via].URL+"/v1/watch?"+w.query, nil)
	if err != nil {
		panic(err)
	}
	if w.lastEventID != "" {
		req.Header.Set("Last-Event-ID", w.lastEventID)
	}
	resp, err := f.http.Do(req)
	if err != nil {
		return
	}
	defer resp.Body.Close()
	fields := map[string]string{}
	for lines := bufio.NewScanner(resp.Body); lines.Scan(); {
		if name, value, _ := strings.Cut(lines.Text(), ":"); lines.Text() != "" {
			fields[name] = strings.TrimPrefix(value, " ")
			continue
		}
		f.dispatch(w, fields)
		clear(fields)
	}
}

func (f *fleet) dispatch(w *watcher, fields map[string]string) {
	if id, ok := fields["id"]; ok {
		w.lastEventID = id
		if w.connected != nil {
			w.connected()
		}
	}
	notice := history.Notice{Span: history.At(f.now()), Watcher: w.name}
	switch fields["event"] {
	case "reset":
		f.locked(func() { f.conditions.Resets = append(f.conditions.Resets, notice) })
	case "rebuilt":
		n := f.notification(fields["data"])
		notice.Version = n.Version
		f.update(n.Aggregate+"/"+n.Key, func(s *subject) {
			s.Notices = append(s.Notices, notice)
			if w.told != nil {
				w.told(s)
			}
		})
	}
}
