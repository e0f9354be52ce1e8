package store

import (
	"context"
	"time"
)

const (
	// ReportEvery is how often a feed reports.
	ReportEvery  = 2 * time.Second
	downAfter    = 3 * ReportEvery
	feedPatience = 30 * time.Second
)

// A Feed is a route or an outbox: something that turns changes into invalidations.
type Feed struct {
	Kind       string            `json:"kind"` // "route" or "outbox"
	Name       string            `json:"name"`
	Lag        int64             `json:"lag"` // messages or rows waiting
	OldestWait time.Duration     `json:"oldest_wait"`
	Error      string            `json:"error"`
	Gaps       []string          `json:"gaps,omitempty"`     // ways in which changes can pass an outbox by
	GapOf      map[string]string `json:"gap_of,omitempty"`   // one of them for each aggregate that they concern
	Warnings   []string          `json:"warnings,omitempty"` // it misses nothing, but an operator should act
	Wired      bool              `json:"wired,omitempty"`    // its reporter calls RewireRoute
	Answers    bool              `json:"answers,omitempty"`  // barriers; the first release does not
	SilentFor  time.Duration     `json:"-"`
	Seen       time.Time         `json:"-"`
}

func (f Feed) member() string { return f.Kind + " " + f.Name }

// IsDown reports whether the feed has missed several reports.
func (f Feed) IsDown() bool { return f.SilentFor >= downAfter }

// IsOf reports whether the feed is that of a lead.
func (f Feed) IsOf(lead Lead) bool { return f.member() == lead.String() }

// ReportFeed records a feed's state for status to show. Report every few seconds.
func (s *Store) ReportFeed(ctx context.Context, f Feed) error {
	f.Answers = true
	return s.reportToRoll(ctx, "feeds", feedPatience, f.member(), encode(f))
}

// Feeds lists the feeds that were reported lately.
func (s *Store) Feeds(ctx context.Context) ([]Feed, error) {
	return readRoll(ctx, s, "feeds", feedPatience, func(f *Feed, heard time.Time, silence time.Duration) { f.Seen, f.SilentFor = heard, silence })
}
