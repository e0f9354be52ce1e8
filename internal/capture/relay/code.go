package relay

import (
	"context"
	"fmt"
	"slices"
	"time"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/capture/reads"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/queue"
)

// A RunFunc runs followed code once. It returns nil for statements that are not known, as when an endpoint says 404.
type RunFunc func(context.Context) ([]reads.Read, error)

// Follow runs an aggregate's code, and returns the tags by which changes reach the result of its last run.
//
// A relay reads the forms after it has seen a change, so a form that is in the book before the code runs misses none.
// For one that is not, a change may come in between. So the code is run once more when that has been added.
func (r *Relay) Follow(ctx context.Context, aggregate string, run RunFunc) (tags []string, err error) {
	const mostRuns = 4
	for runs := 1; ; runs++ {
		found, err := r.findings(ctx)
		if err != nil {
			return nil, fmt.Errorf("reading which tables of %s are watched: %w", r.name, err)
		}
		book, err := r.books.read(ctx, r.store, aggregate)
		if err != nil {
			return nil, err
		}
		began := time.Now()
		reported, err := run(ctx)
		if err != nil {
			return nil, err
		}

		site := found.Sites[aggregate]
		statements := statementsOf(site, reported)
		tags, unknown, fit := tagsOf(site, book.forms, statements)
		if unknown == nil && fit {
			return tags, nil
		}
		tooMany := []*reads.Statement{site.StandIn("too many forms", "its statements have too many forms, or new ones each time; pass values as arguments")}
		if !fit || len(book.forms)+len(unknown) > reads.MostForms || runs >= mostRuns {
			tags, unknown, _ = tagsOf(site, book.forms, tooMany)
			if unknown == nil {
				return tags, nil
			}
		}
		if err := r.learn(ctx, aggregate, unknown, keptUntil(ctx, time.Since(began))); err != nil {
			return nil, fmt.Errorf("analysing the statements: %w", err)
		}
	}
}

// keptUntil returns no time unless another run may not fit in the rebuild. A retry then must find the forms, though no value has them.
func keptUntil(ctx context.Context, run time.Duration) time.Time {
	const margin, longerThanRetries = 4, 10 * time.Minute
	if deadline, exists := ctx.Deadline(); exists && time.Until(deadline) < margin*run {
		return deadline.Add(longerThanRetries)
	}
	return time.Time{}
}

func statementsOf(site reads.Site, reported []reads.Read) []*reads.Statement {
	if reported == nil {
		return []*reads.Statement{site.StandIn("an absence", "")}
	}
	if statements := reads.Statements(reported); statements != nil {
		return statements
	}
	return []*reads.Statement{site.StandIn("no statement", "the code has reported none; does it read through the recorder?")}
}

// tagsOf returns a statement for each form that the book lacks, if there are any.
func tagsOf(site reads.Site, book reads.Book, statements []*reads.Statement) (tags []string, unknown []*reads.Statement, fit bool) {
	const leftForTheApp = 100
	tagger, isListed := reads.NewTagger(), map[string]bool{}
	for _, s := range statements {
		if id := site.IDOf(s); book[id] != nil {
			tagger.Add(s, id, book[id])
		} else if !isListed[id] {
			unknown, isListed[id] = append(unknown, s), true
		}
	}
	tags, fit = tagger.Tags(event.MaxTags - leftForTheApp)
	return tags, unknown, fit
}

// learn lets one rebuild at a time use the relay's connections. The next often finds its forms added.
func (r *Relay) learn(ctx context.Context, aggregate string, statements []*reads.Statement, keptUntil time.Time) error {
	if err := r.books.learning.Acquire(ctx, 1); err != nil {
		return err
	}
	defer r.books.learning.Release(1)
	book, err := r.books.read(ctx, r.store, aggregate)
	if err != nil {
		return err
	}
	site := r.watch.latest.Load().Sites[aggregate]
	statements = slices.DeleteFunc(statements, func(s *reads.Statement) bool { return book.forms[site.IDOf(s)] != nil })
	if len(statements) == 0 {
		return nil
	}
	found, _, err := r.currentFindings(ctx)
	if err != nil {
		return err
	}
	// A few at a time, so that a rebuild which times out has made progress.
	const atOnce = 20
	for some := range slices.Chunk(statements, atOnce) {
		forms := map[string]string{}
		for _, s := range some {
			form, err := found.Sites[aggregate].Derive(ctx, r.db.DB, s)
			if err != nil {
				return err
			}
			form.KeptUntil = keptUntil
			forms[site.IDOf(s)] = store.JSON(form)
		}
		if err := queue.Of(r.store, aggregate).AddForms(ctx, forms); err != nil {
			return err
		}
	}
	return nil
}
