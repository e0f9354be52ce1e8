package store

import (
	"context"
	"slices"
	"strings"
	"time"

	"github.com/settle/settle/event"
)

var markScript = step("include/reject", "mark")

// tracesKept matches TRACES_KEPT in include/schedule.lua.
const tracesKept = 8

// pageSize keeps a mark to a few milliseconds, which other aggregates wait behind.
const pageSize = 100

// A Batch is events of one aggregate, folded by key. Add them in the stream's order.
type Batch struct {
	places map[target]place
	pages  []*page
	bulky  []string // IDs
}

type target struct {
	text string // a key, or a prefix
	walk bool
}

type place struct {
	page  *page
	burst *burst
}

// A page is what one script marks and acknowledges.
type page struct {
	bursts     []*burst
	rejections []Rejection
	ids        []string
}

type burst struct {
	target
	low, high string // IDs
	events    int
	now       bool
	reason    string
	traces    []string
}

// open returns the page that has room for one more burst or rejection.
func (b *Batch) open() *page {
	if n := len(b.pages); n > 0 && len(b.pages[n-1].bursts)+len(b.pages[n-1].rejections) < pageSize {
		return b.pages[n-1]
	}
	b.pages = append(b.pages, new(page))
	return b.pages[len(b.pages)-1]
}

// Add folds in an entry, which was read as inv.
func (b *Batch) Add(entry Entry, inv event.Invalidation) {
	t := target{text: inv.Key}
	if inv.All || inv.Prefix != "" {
		t = target{text: inv.Prefix, walk: true}
	}
	at, ok := b.places[t]
	if !ok {
		if b.places == nil {
			b.places = map[target]place{}
		}
		at = place{b.open(), &burst{target: t, low: entry.ID}}
		at.page.bursts = append(at.page.bursts, at.burst)
		b.places[t] = at
	}
	b.acknowledge(at.page, entry)

	folded := at.burst
	folded.high = entry.ID
	folded.events += entry.Count()
	folded.now = folded.now || inv.Now
	if inv.Reason != "" {
		folded.reason = inv.Reason
	}
	if inv.TraceParent != "" && !slices.Contains(folded.traces, inv.TraceParent) {
		folded.traces = append(folded.traces[max(len(folded.traces)-tracesKept+1, 0):], inv.TraceParent)
	}
}

// Reject adds an entry that can never be valid.
func (b *Batch) Reject(entry Entry, cause error) {
	p := b.open()
	p.rejections = append(p.rejections, Rejection{Source: entry.ID, Cause: cause.Error(), Event: describe(entry.Fields)})
	b.acknowledge(p, entry)
}

func (b *Batch) acknowledge(p *page, entry Entry) {
	const bulky = 64 << 10
	if p.ids = append(p.ids, entry.ID); entry.Size() > bulky {
		b.bulky = append(b.bulky, entry.ID)
	}
}

// Walks reports whether the batch holds a prefix or all.
func (b *Batch) Walks() bool {
	return slices.ContainsFunc(b.pages, func(p *page) bool {
		return slices.ContainsFunc(p.bursts, func(b *burst) bool { return b.walk })
	})
}

// rest encodes what most bursts lack, so that Lua seldom has to decode it.
func (b *burst) rest() string {
	if !b.now && !b.walk && b.reason == "" && b.traces == nil {
		return ""
	}
	return encode(struct {
		Now    bool   `json:"now,omitempty"`
		Walk   bool   `json:"walk,omitempty"`
		Reason string `json:"reason,omitempty"`
		Traces string `json:"traces,omitempty"`
	}{b.now, b.walk, b.reason, strings.Join(b.traces, " ")})
}

// Mark notes a batch on its keys and acknowledges it. It calls scheduled, page by
// page, with the time until the soonest key that it scheduled.
func (q *Queue) Mark(ctx context.Context, b *Batch, scheduled func(time.Duration)) error {
	for _, p := range b.pages {
		args := append(q.args(2+5*len(p.bursts)+3*len(p.rejections)+len(p.ids)), len(p.bursts))
		for _, burst := range p.bursts {
			args = append(args, burst.text, tickOf(burst.low), tickOf(burst.high), burst.events, burst.rest())
		}
		args = append(args, len(p.rejections))
		for _, rejection := range p.rejections {
			args = append(args, rejection.args()...)
		}
		for i := range p.ids {
			args = append(args, &p.ids[i]) // a pointer spares an allocation for each event
		}
		delay, err := q.run(ctx, markScript, args).Int64()
		if err != nil {
			return err
		}
		scheduled(microseconds(delay))
	}
	return q.dropBulky(ctx, b.bulky)
}

// dropBulky deletes large entries that are marked, unless another group may need
// them. Scripts find the stream's end with XINFO, which copies the entries at both ends.
func (q *Queue) dropBulky(ctx context.Context, ids []string) error {
	if len(ids) == 0 {
		return nil
	}
	groups, err := q.store.rdb.XInfoGroups(ctx, q.keys.events()).Result()
	if err != nil || len(groups) > 1 {
		return err
	}
	return q.store.rdb.XDel(ctx, q.keys.events(), ids...).Err()
}
