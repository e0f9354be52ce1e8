package queue

import (
	"context"
	"crypto/rand"
	"maps"
	"slices"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/delivery"
)

// The forms of followed code are a hash by their IDs. One more field has its edition, which is new after each change.
func (k keys) forms() string { return k.Named("forms") }

const editionField = ""

// FormsEdition returns "" if there have been none.
func (q *Queue) FormsEdition(ctx context.Context) (string, error) {
	edition, err := q.store.Redis().HGet(ctx, q.keys.forms(), editionField).Result()
	return edition, store.UnlessNil(err)
}

// Forms returns them all, as of one moment.
func (q *Queue) Forms(ctx context.Context) (edition string, forms map[string]string, err error) {
	forms, err = q.store.Redis().HGetAll(ctx, q.keys.forms()).Result()
	edition = forms[editionField]
	delete(forms, editionField)
	return edition, forms, err
}

// AddForms replaces none, since values have been tagged by the one that is there.
func (q *Queue) AddForms(ctx context.Context, forms map[string]string) error {
	ids := slices.Collect(maps.Keys(forms))
	for {
		tx := q.begin()
		if err := tx.look(ctx, formsField); err != nil {
			return err
		}
		seen, isCurrent := tx.known[formsField], false
		stored, err := q.store.Redis().HMGet(ctx, q.keys.forms(), ids...).Result()
		if err != nil {
			return err
		}
		err = tx.run(ctx, nil, func() {
			isCurrent = tx.get(formsField) == seen
			if !isCurrent {
				return
			}
			for i, id := range ids {
				if stored[i] == nil {
					tx.do("hset", q.keys.forms(), id, forms[id])
				}
			}
			tx.renewEdition()
		})
		if err != nil || isCurrent {
			return err
		}
	}
}

func (tx *transaction) renewEdition() {
	edition := rand.Text()
	tx.do("hset", tx.keys.forms(), editionField, edition)
	tx.set(formsField, edition)
}

// DropForms takes the tag of each. It invalidates those in the same step, since no change will reach their values from now on.
func (q *Queue) DropForms(ctx context.Context, tags map[string]string, reason string) error {
	if len(tags) == 0 {
		return nil
	}
	tx := q.begin()
	if err := tx.look(ctx); err != nil {
		return err
	}
	return tx.run(ctx, nil, func() {
		tx.renewEdition()
		for id, tag := range tags {
			tx.do(delivery.Command(tx.store, event.Invalidation{Aggregate: tx.Aggregate, Tag: tag, Reason: reason})...)
			tx.do("hdel", q.keys.forms(), id)
		}
	})
}

// UnusedTags returns those of the tags that no stored value has.
func (q *Queue) UnusedTags(ctx context.Context, tags []string) (unused []string, err error) {
	pipe, pages := q.store.Redis().Pipeline(), make([]func() ([]string, error), len(tags))
	for i, tag := range tags {
		pages[i] = q.pageOf(ctx, pipe, tagMark+tag, nil, 1)
	}
	_, err = pipe.Exec(ctx)
	for i, page := range pages {
		if keys, _ := page(); len(keys) == 0 {
			unused = append(unused, tags[i])
		}
	}
	return unused, err
}
