package worker_test

import (
	"context"
	"strconv"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/worker"
)

// tagging reports the words of a key as its tags.
func tagging(next handlers.Handler) handlers.Handler {
	return handlers.Func(func(ctx context.Context, req handlers.Request) (handlers.Result, error) {
		result, err := next.Rebuild(ctx, req)
		result.Tags = strings.Fields(req.Key)
		return result, err
	})
}

func (f *fleet) buildOnRead(aggregate string, keys ...string) {
	f.Helper()
	for _, key := range keys {
		_, err := f.client.Get(f.Context(), aggregate, key)
		require.NoError(f, err)
	}
}

func TestATagReachesExactlyItsKeysInEveryAggregateThatHasTags(t *testing.T) {
	onBoth(t, func(f *fleet) {
		var onBoard, listed, plain counter
		f.startWith(func(w *worker.Worker) {
			w.Handle(board, tagging(&onBoard), worker.Debounce(short), worker.Tags())
			w.Handle("listed", &listed, worker.Debounce(short), worker.Tags("{key}", "all"))
			w.Handle("plain", tagging(&plain), worker.Debounce(short))
		})
		f.buildOnRead(board, "a b", "b c", "ab")
		f.buildOnRead("listed", "a", "c")
		f.buildOnRead("plain", "a")
		require.Equal(f, []string{"a", "b"}, f.state("a b").Tags)

		_, err := f.client.InvalidateTag(f.Context(), "a")
		require.NoError(f, err)
		require.NoError(f, f.client.Wait(f.Context()))
		require.Equal(f, []string{"a b"}, onBoard.built()[3:])
		require.Equal(f, []string{"a"}, listed.built()[2:])
		require.Equal(f, 1, plain.runs())

		f.xadd(1, "TAG", "b")
		f.xadd(1, "key", "ab", "tag", "c") // beside a key it is one more unknown field
		f.settled()
		require.ElementsMatch(f, []string{"a b", "b c", "ab"}, onBoard.built()[4:])
	})
}

func TestATagReachesAKeyWhoseFirstRebuildIsRunning(t *testing.T) {
	onBoth(t, func(f *fleet) {
		p := f.puppet()
		f.start(tagging(p), worker.Tags())
		f.invalidate("x y")
		f.invalidate("z")
		first, second := f.next(p), f.next(p)
		f.emit(event.Invalidation{Tag: "y"})
		f.marked()
		first.give("old")
		second.give("old")

		again := f.next(p)
		require.Equal(f, "x y", again.Key)
		require.True(f, f.stored("x y").IsStale())
		again.give("new")
		f.settled()
		require.Empty(f, p.runs)
	})
}

func TestAWideTagIsWalkedAndLeavesNothingAfterTheTTL(t *testing.T) {
	inBubble(t, func(f *fleet) {
		var c counter
		f.start(&c, worker.Tags("wide", "own:{key}"), worker.TTL(time.Minute))
		const keys = 230
		for i := range keys {
			f.invalidate(strconv.Itoa(i))
		}
		f.settled()
		f.emit(event.Invalidation{Tag: "wide"})
		_, err := f.client.Get(f.Context(), board, "99", client.Fresh())
		require.NoError(f, err)
		require.Contains(f, c.built()[keys:], "99", "a fresh read does not pass the walk by")
		f.settled()
		require.Equal(f, 2*keys, c.runs())

		time.Sleep(2 * time.Minute)
		require.Empty(f, f.rdb.Keys(f.Context(), "settle:{board}:tag*").Val())
	})
}

func TestADependentHearsWhenNoTagCanFindItsSourceAnyMore(t *testing.T) {
	inBubble(t, func(f *fleet) {
		var dependent counter
		f.startWith(func(w *worker.Worker) {
			w.Handle(board, new(counter), worker.Tags("t"), worker.TTL(time.Minute), worker.OnChange(event.Target{Aggregate: "report", Key: "{key}"}))
			w.Handle("report", &dependent)
		})
		f.invalidate("1")
		f.settled("report")
		time.Sleep(2 * time.Minute)
		require.Equal(f, 2, dependent.runs())
	})
}

func TestTagsPastTheLimitsFailTheRebuildByName(t *testing.T) {
	inBubble(t, func(f *fleet) {
		f.start(handlers.TaggedJSON(func(_ context.Context, req handlers.Request) (value int, tags []string, err error) {
			if req.Key == "long" {
				return 0, []string{strings.Repeat("x", event.MaxTagLen+1)}, nil
			}
			for i := range event.MaxTags + 1 {
				tags = append(tags, strconv.Itoa(i))
			}
			return 0, tags, nil
		}), worker.Tags())
		for key, want := range map[string]string{"long": "the limit is 1024", "many": "1001 tags; the limit is 1000"} {
			_, err := f.client.Get(f.Context(), board, key)
			require.ErrorContains(f, err, want)
		}
	})
}

func TestAWaitDoesNotPassATagThatCameDuringAFirstRebuild(t *testing.T) {
	inBubble(t, func(f *fleet) {
		p := f.puppet()
		f.start(tagging(p), worker.Tags())
		go func() { _, _ = f.client.Get(f.Context(), board, "x y") }()
		first := f.next(p)
		f.emit(event.Invalidation{Tag: "y"})
		f.marked()

		waited := make(chan error, 1)
		go func() { waited <- f.client.Wait(f.Context()) }()
		time.Sleep(time.Second)
		f.emit(event.Invalidation{Tag: "y"})
		f.marked()
		first.give("old")
		again := f.next(p)
		time.Sleep(time.Second)
		require.Empty(f, waited)
		again.give("new")
		require.NoError(f, <-waited)
	})
}
