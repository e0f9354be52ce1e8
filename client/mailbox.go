package client

import (
	"container/list"
	"context"
	"sync"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/wake"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store/values"
)

// mailboxKeys is how many keys a watcher may be behind on. It is above
// MaxWatchKeys, so that a watcher of named keys never overflows.
const mailboxKeys = 1024

// A letter is a notice that all its watchers share, or a reset up to that notice.
type letter struct {
	notice *values.Notice
	reset  bool

	isStanding bool // it has the doubts of the notice's aggregate instead, or nil for none
	doubts     *doubts

	refusal error // it has only this, which ends the watch
}

// A mailbox holds one watcher's unread letters, the newest for each key. Putting
// one in never waits. They leave in the stream's order, so a letter's cursor skips
// only letters that a later one replaces.
type mailbox struct {
	news wake.Signal

	mu      sync.Mutex
	unread  list.List // of letter
	byKey   map[Ref]*list.Element
	doubts  map[string]*doubts // the latest of each aggregate, unread. They come before any letter
	refusal error              // comes before all else, and stays
}

func newMailbox() *mailbox { return &mailbox{news: wake.NewSignal(), byKey: map[Ref]*list.Element{}} }

func (m *mailbox) putDoubts(aggregate string, d *doubts) {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.doubts == nil {
		m.doubts = map[string]*doubts{}
	}
	m.doubts[aggregate] = d
	m.news.Raise()
}

func (m *mailbox) takeDoubts() (unread map[string]*doubts) {
	m.mu.Lock()
	defer m.mu.Unlock()
	unread, m.doubts = m.doubts, nil
	return unread
}

func (m *mailbox) refuse(err error) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.refusal = err
	m.news.Raise()
}

func (m *mailbox) put(notice *values.Notice) {
	m.mu.Lock()
	defer m.mu.Unlock()
	defer m.news.Raise()
	ref := Ref{notice.Aggregate, notice.Key}
	if old := m.byKey[ref]; old != nil {
		// A state read on connect has no place in the stream, and may come late.
		if notice.ID == (state.ID{}) && notice.Version <= old.Value.(letter).notice.Version {
			return
		}
		m.unread.Remove(old)
	} else if len(m.byKey) == mailboxKeys {
		m.resetLocked(notice.Aggregate, notice.ID)
		return
	}
	m.byKey[ref] = m.unread.PushBack(letter{notice: notice})
}

// reset replaces all unread letters with word that some are missing.
func (m *mailbox) reset(aggregate string, upTo state.ID) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.resetLocked(aggregate, upTo)
	m.news.Raise()
}

func (m *mailbox) resetLocked(aggregate string, upTo state.ID) {
	clear(m.byKey)
	m.unread.Init().PushBack(letter{notice: &values.Notice{Notification: event.Notification{Aggregate: aggregate}, ID: upTo}, reset: true})
}

func (m *mailbox) isEmpty() bool {
	m.mu.Lock()
	defer m.mu.Unlock()
	return m.unread.Len() == 0
}

// take waits for the oldest letter, until ctx ends.
func (m *mailbox) take(ctx context.Context) (letter, bool) {
	for ctx.Err() == nil {
		m.mu.Lock()
		if refusal := m.refusal; refusal != nil {
			m.mu.Unlock()
			return letter{refusal: refusal}, true
		}
		for aggregate, d := range m.doubts {
			delete(m.doubts, aggregate)
			m.mu.Unlock()
			return letter{notice: &values.Notice{Notification: event.Notification{Aggregate: aggregate}}, isStanding: true, doubts: d}, true
		}
		if oldest := m.unread.Front(); oldest != nil {
			l := m.unread.Remove(oldest).(letter)
			if !l.reset {
				delete(m.byKey, Ref{l.notice.Aggregate, l.notice.Key})
			}
			m.mu.Unlock()
			return l, true
		}
		m.mu.Unlock()
		select {
		case <-m.news:
		case <-ctx.Done():
		}
	}
	return letter{}, false
}
