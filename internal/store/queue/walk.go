package queue

import (
	"cmp"
	"context"
	"encoding/json"
	"slices"
	"strings"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
	"github.com/settle/settle/internal/store/delivery"
)

// A walk's cursor is in Redis, so any worker can go on with it, and walks take turns.

func (tx *transaction) loadWalk(name string) (walk state.Walk, isUnderWay bool) {
	isUnderWay = json.Unmarshal([]byte(tx.get(walkField(name))), &walk) == nil
	return walk, isUnderWay
}

func (tx *transaction) startWalk(name string, f *fold) {
	news := f.in(tx.end)
	news.Bulk = true
	walk, isUnderWay := tx.loadWalk(name)
	before := walk
	walk.Join(news, f.hops, tx.now)
	tx.saveWalk(name, before, walk)
	if !isUnderWay {
		tx.zadd(tx.keys.walking(), tx.now, name)
		tx.countUp(walksField)
	}
	if !strings.HasPrefix(name, tagMark) {
		tx.passOn(delivery.Unbuilt{Key: name, IsPrefix: true, Reason: news.Reason, Hops: f.hops})
	}
	// Every value is stale from now on, though the walk takes a while to have each rebuilt.
	if isAll := name == ""; isAll {
		tx.raiseVoid(news.High)
	}
}

// saveWalk takes the zero Walk for one that has not begun, or is over.
func (tx *transaction) saveWalk(name string, before, after state.Walk) {
	inOrder := func(w state.Walk) string { return w.News.Low.String() + " " + name }
	if before.Began != 0 {
		tx.do("zrem", tx.keys.Walks(), inOrder(before))
	}
	if after.Began == 0 {
		tx.set(walkField(name), "")
		return
	}
	tx.do("zadd", tx.keys.Walks(), 0, inOrder(after))
	tx.set(walkField(name), store.JSON(after))
}

// hearWalk passes over a key that is gone, which an index may outlast by a moment.
func hearWalk(e *entry, news state.News) {
	if e.Value.Exists() || e.IsBusy() {
		e.Hear(news)
	}
}

// pageOf adds to a pipeline the read of a walk's next keys. Call result once that has been sent.
func (q *Queue) pageOf(ctx context.Context, pipe redis.Cmdable, name string, after *string, count int) (result func() ([]string, error)) {
	set, start, tagged := q.keys.index(), name, ""
	if tag, isTag := strings.CutPrefix(name, tagMark); isTag {
		set, start, tagged = q.keys.tagged(), tag+store.Separator, tag+store.Separator
	}
	from := "[" + start
	if after != nil && tagged+*after >= start {
		from = "(" + tagged + *after
	}
	page := pipe.ZRangeByLex(ctx, set, &redis.ZRangeBy{Min: from, Max: "(" + start + store.Separator, Count: int64(count)})
	return func() ([]string, error) {
		keys := page.Val()
		for i := range keys {
			keys[i] = keys[i][len(tagged):]
		}
		return keys, page.Err()
	}
}

// Walk marks about a page of keys for the prefixes and tags whose turn it is. Call it again if there were any.
func (q *Queue) Walk(ctx context.Context) (hasWalked bool, err error) {
	const mostWalks, leastPage = 50, 20
	tx := q.begin()
	names, err := tx.fetchWalks(ctx, mostWalks)
	if err != nil || len(names) == 0 {
		return false, err
	}
	page, pipe := max(mostOwners/len(names), leastPage), q.store.Redis().Pipeline()
	walks, pages, lasts := make([]state.Walk, len(names)), make([]func() ([]string, error), len(names)), make([]*string, len(names))
	for i, name := range names {
		walks[i], _ = tx.loadWalk(name)
		pages[i] = q.pageOf(ctx, pipe, name, walks[i].Cursor, page)
	}
	_, _ = pipe.Exec(ctx)

	var reached folds // two walks may have the same key
	for i := range names {
		keys, err := pages[i]()
		if err != nil {
			return false, err
		}
		for _, key := range keys {
			reached.of(key).bring(walks[i].News, walks[i].Hops)
		}
		if len(keys) == page {
			lasts[i] = &keys[page-1]
		}
	}
	if err := tx.look(ctx, slices.Clip(reached.names)...); err != nil {
		return false, err
	}
	steps := tx.eachKey(reached.names, func(_ int, e *entry) {
		f := reached.byName[e.name]
		e.hops = f.hops
		for _, news := range f.more {
			hearWalk(e, news)
		}
	})
	return true, tx.run(ctx, steps, func() {
		for i, name := range names {
			tx.advanceWalk(name, walks[i], lasts[i])
		}
	})
}

// fetchWalks looks up those whose turns are next, and returns their names.
func (tx *transaction) fetchWalks(ctx context.Context, most int) (names []string, err error) {
	names, err = tx.store.Redis().ZRange(ctx, tx.keys.walking(), 0, int64(most-1)).Result()
	fields := make([]string, len(names))
	for i, name := range names {
		fields[i] = walkField(name)
	}
	return names, cmp.Or(err, tx.fetch(ctx, fields...))
}

func (tx *transaction) advanceWalk(name string, seen state.Walk, last *string) {
	// A read in the last tenth of a value's life keeps it from expiring. So no value that
	// was read during a walk this short can have expired before it, with a ttl of 500 ms or more.
	const shortWalk = 50

	walk, isUnderWay := tx.loadWalk(name)
	if !isUnderWay {
		tx.zrem(tx.keys.walking(), name)
		return
	}
	if isAdvancedByAnother := walk.Pages != seen.Pages || walk.Began != seen.Began; isAdvancedByAnother {
		return
	}
	before := walk
	isOver := walk.Advance(seen.News.High, last)
	// Dependents were told at the start. Since then one may have read a key that the walk
	// had yet to reach, and that expired before it did.
	if last == nil && !strings.HasPrefix(name, tagMark) && tx.now.Sub(walk.Began) > shortWalk {
		tx.passOn(delivery.Unbuilt{Key: name, IsPrefix: true, Reason: walk.News.Reason, Hops: walk.Hops})
	}
	if isOver {
		tx.zrem(tx.keys.walking(), name)
		tx.countDown(walksField)
		tx.saveWalk(name, before, state.Walk{})
	} else {
		tx.zadd(tx.keys.walking(), tx.now+1, name) // behind those that have just begun
		tx.saveWalk(name, before, walk)
	}
}

// walksOver returns the fields of all the walks that could concern a key, whose tags have been looked up.
func (tx *transaction) walksOver(key string) (fields []string) {
	for length := range len(key) + 1 {
		fields = append(fields, walkField(key[:length]))
	}
	for _, tag := range split(tx.known[tagsField(key)]) {
		fields = append(fields, walkField(tagMark+tag))
	}
	return fields
}

// hearWalksEarly notes on a key the walks that were looked up with it, ahead of them.
func (tx *transaction) hearWalksEarly(e *entry) {
	if tx.number(walksField) == 0 {
		return
	}
	for _, field := range tx.walksOver(e.name) {
		var walk state.Walk
		if stored := tx.known[field]; stored != "" && json.Unmarshal([]byte(stored), &walk) == nil {
			walk.News.Events = 0 // the walk itself counts them
			hearWalk(e, walk.News)
		}
	}
}
