package relay

import (
	"context"
	"fmt"
	"maps"
	"slices"
	"sync"
	"time"

	"golang.org/x/sync/semaphore"

	"github.com/settle/settle/internal/capture/follow"
	"github.com/settle/settle/internal/capture/install"
	"github.com/settle/settle/internal/capture/reads"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/fleet"
	"github.com/settle/settle/internal/store/queue"
)

// The forms of followed code are in Redis beside its values, so that neither outlives the other.

// A book is one edition of an aggregate's forms.
type book struct {
	edition string
	forms   reads.Book
	byTable map[follow.Table]map[string]*sharedTie // of all that some form reads; then by the tie's ID
}

type sharedTie struct {
	follow.Tie
	formTags map[string]bool
}

func newBook(edition string, forms reads.Book) *book {
	b := &book{edition: edition, forms: forms, byTable: map[follow.Table]map[string]*sharedTie{}}
	tiesOf := func(table follow.Table) map[string]*sharedTie {
		if b.byTable[table] == nil {
			b.byTable[table] = map[string]*sharedTie{}
		}
		return b.byTable[table]
	}
	for id, form := range forms {
		for _, table := range form.Tables {
			tiesOf(table)
		}
		for _, use := range form.Uses {
			ties, tieID := tiesOf(use.Tie.Table), use.Tie.ID()
			if ties[tieID] == nil {
				ties[tieID] = &sharedTie{use.Tie, map[string]bool{}}
			}
			ties[tieID].formTags[reads.FormTag(id)] = true
		}
	}
	return b
}

// books has the last that was read of each aggregate.
type books struct {
	last     sync.Map
	learning *semaphore.Weighted
	kept     map[string]*keeping // only catchUp touches it
}

// read returns the book as it is now, in one round trip unless it has changed.
func (bs *books) read(ctx context.Context, s *store.Store, aggregate string) (*book, error) {
	q := queue.Of(s, aggregate)
	edition, err := q.FormsEdition(ctx)
	if last, exists := bs.last.Load(aggregate); err == nil && exists && last.(*book).edition == edition {
		return last.(*book), nil
	}
	edition, stored, err := q.Forms(ctx)
	if err != nil {
		return nil, fmt.Errorf("reading the forms of its statements: %w", err)
	}
	b := newBook(edition, reads.ParseBook(stored))
	bs.last.Store(aggregate, b)
	return b, nil
}

// forgetEvery is how often forms are looked for that no value uses. One that is found so twice is forgotten.
const forgetEvery = 10 * time.Second

// A keeping is what the relay that answers barriers has found of an aggregate's forms.
type keeping struct {
	under    *install.Findings
	holding  map[string]string // the version of each form that holds under those
	unused   []string
	lookedAt time.Time
}

// keepForms drops those that no longer hold, which has their values rebuilt. It adds to the pass the values that can change unseen.
func (r *Relay) keepForms(ctx context.Context, found *install.Findings, pass *fleet.Pass) error {
	for aggregate, site := range found.Sites {
		if pass.GapOf(aggregate) != "" {
			continue
		}
		forms, err := r.dropOutdatedForms(ctx, found, aggregate)
		if r.store.ConcernsOneAggregate(err) {
			exceptRefused(pass.Except, map[string]error{aggregate: err})
		} else if err != nil {
			return err
		}
		if doubts := doubtsOf(site, forms); doubts != nil {
			pass.Doubts[aggregate] = doubts
		}
	}
	return nil
}

func (r *Relay) dropOutdatedForms(ctx context.Context, found *install.Findings, aggregate string) (reads.Book, error) {
	b, err := r.books.read(ctx, r.store, aggregate)
	if err != nil {
		return nil, err
	}
	k := r.books.kept[aggregate]
	if k == nil {
		k = new(keeping)
		r.books.kept[aggregate] = k
	}
	if k.under != found {
		k.under, k.holding = found, map[string]string{}
	}
	maps.DeleteFunc(k.holding, func(id, _ string) bool { return b.forms[id] == nil })

	q, outdated := queue.Of(r.store, aggregate), map[string]string{}
	for id, form := range b.forms {
		version := "of " + form.Watch + form.Version.Digest
		if k.holding[id] == version {
			continue
		}
		if holds, err := found.Sites[aggregate].Holds(ctx, r.db.DB, form); err != nil {
			return nil, err
		} else if holds {
			k.holding[id] = version
		} else {
			outdated[id] = reads.FormTag(id)
		}
	}
	if err := q.DropForms(ctx, outdated, "schema changed"); err != nil {
		return nil, err
	}
	return b.forms, k.forgetUnused(ctx, q, b.forms)
}

func (k *keeping) forgetUnused(ctx context.Context, q *queue.Queue, forms reads.Book) error {
	if time.Since(k.lookedAt) < forgetEvery {
		return nil
	}
	var tags []string
	for id := range forms {
		tags = append(tags, reads.FormTag(id))
	}
	unusedTags, err := q.UnusedTags(ctx, tags)
	if err != nil {
		return err
	}
	unused, _ := reads.SplitTags(unusedTags)
	forgotten := map[string]string{}
	for _, id := range unused {
		if slices.Contains(k.unused, id) && time.Now().After(forms[id].KeptUntil) {
			forgotten[id] = reads.FormTag(id)
		}
	}
	k.unused, k.lookedAt = unused, time.Now()
	return q.DropForms(ctx, forgotten, "its form was forgotten")
}

func doubtsOf(site reads.Site, forms reads.Book) (doubts []state.Doubt) {
	const mostExplained = 20
	for _, id := range slices.Sorted(maps.Keys(forms)) {
		blindSpot := site.BlindSpot(forms[id])
		if blindSpot == "" {
			continue
		}
		if len(doubts) < mostExplained {
			doubts = append(doubts, state.Doubt{AsOf: state.LongAgo, Cause: state.Blind, Detail: fmt.Sprintf("of %.120s: %s", forms[id].Text, blindSpot)})
		} else {
			doubts[len(doubts)-1].Detail = "of a statement that `settle explain` names"
		}
		last := &doubts[len(doubts)-1]
		last.Tags = append(last.Tags, reads.FormTag(id))
	}
	return doubts
}
