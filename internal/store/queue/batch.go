package queue

import (
	"cmp"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store/delivery"
)

// tagMark begins the name of a tag's walk, where a prefix's is the prefix. UTF-8 never holds this byte.
const tagMark = "\xfe"

// A Parser reads an entry, and returns an error if it can never be valid.
type Parser func(delivery.Entry) (event.Invalidation, error)

// A batch is consecutive events of one aggregate, folded by what they name.
type batch struct {
	keys, walks folds // the walks are prefixes and tags
	rejections  []delivery.Rejection
	bulky       []string // IDs
	Marked
}

// Marked counts what a call has marked.
type Marked struct {
	Accepted, Rejected int
	Cause              error // of the last rejection
	HasWalks           bool
}

func (m *Marked) add(more Marked) {
	m.Accepted, m.Rejected, m.HasWalks = m.Accepted+more.Accepted, m.Rejected+more.Rejected, m.HasWalks || more.HasWalks
	if more.Cause != nil {
		m.Cause = more.Cause
	}
}

// folds are kept in the order of their first events.
type folds struct {
	names  []string
	byName map[string]*fold
}

type fold struct {
	state.News
	hops int
	more []state.News // that tags bring to this key
}

func (fs *folds) of(name string) *fold {
	f := fs.byName[name]
	if f == nil {
		f = new(fold)
		if fs.byName == nil {
			fs.byName = map[string]*fold{}
		}
		fs.names, fs.byName[name] = append(fs.names, name), f
	}
	return f
}

// newBatch leaves the positions without their epoch, which only Redis can tell.
func newBatch(entries []delivery.Entry, parse Parser) *batch {
	const bulky = 64 << 10
	b := new(batch)
	for _, entry := range entries {
		if entry.Size() > bulky {
			b.bulky = append(b.bulky, entry.ID.String())
		}
		inv, err := parse(entry)
		if err != nil {
			b.rejections, b.Rejected, b.Cause = append(b.rejections, entry.Rejection(err)), b.Rejected+1, err
			continue
		}
		var f *fold
		switch {
		case inv.Tag != "":
			f = b.walks.of(tagMark + inv.Tag)
		case inv.IsOneKey():
			f = b.keys.of(inv.Key)
		default:
			f = b.walks.of(inv.Prefix)
		}
		if f.Events == 0 {
			f.Low.ID, f.hops, f.InOrder = entry.ID, entry.Hops(), inv.IsOneKey()
		}
		f.High.ID, f.Events, f.hops = entry.ID, f.Events+entry.Count(), min(f.hops, entry.Hops())
		f.Now, f.Reason, f.Traces = f.Now || inv.Now, cmp.Or(inv.Reason, f.Reason), state.JoinTraces(f.Traces, inv.TraceParent)
		b.Accepted += entry.Count()
	}
	return b
}

// bring adds the news of a walk that has reached the key.
func (f *fold) bring(news state.News, hops int) {
	if isFirst := f.Events == 0 && f.more == nil; isFirst || hops < f.hops {
		f.hops = hops
	}
	f.more = append(f.more, news)
}

// in returns the fold's news in the epoch of now.
func (f *fold) in(now state.Position) state.News {
	news := f.News
	news.Low, news.High = now.At(news.Low.ID), now.At(news.High.ID)
	return news
}
