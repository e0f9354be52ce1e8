package client

import (
	"context"
	"slices"
	"strings"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/store/values"
)

// replay yields what came between the cursor to resume from and the live updates.
func (w *watcher) replay(ctx context.Context, aggregate string, live state.ID) error {
	// A key that has gone dormant while the watcher was away has left no notice of its change.
	hasDormant, err := queue.Of(w.client.store, aggregate).HasDormant(ctx, w.prefix)
	if err != nil {
		return err
	}
	from, isCursor := state.ParseID(w.resume)
	canReplay := isCursor && !hasDormant
	for first := true; first || from.Before(live); first = false {
		var (
			notices []values.Notice
			gap     = !canReplay
		)
		if canReplay {
			if notices, gap, err = values.Notices(ctx, w.client.store, aggregate, from); err != nil {
				return err
			}
		}
		gap = gap || len(notices) == 0 && from.Before(live)
		if first && gap {
			err = w.begin("")
		} else if first {
			err = w.begin(w.resume)
		}
		if err != nil {
			return err
		}
		if gap {
			notices = []values.Notice{{Notification: event.Notification{Aggregate: aggregate}, ID: live}}
		}
		w.cursor = from
		if len(notices) == 0 {
			continue
		}

		from = notices[len(notices)-1].ID
		if !gap {
			notices = slices.DeleteFunc(notices, func(notice values.Notice) bool { return !strings.HasPrefix(notice.Key, w.prefix) })
		}
		if w.values && !gap && len(notices) > 0 {
			if notices, err = w.withoutSuperseded(ctx, aggregate, notices); err != nil {
				return err
			}
		}
		for i := range notices {
			if !w.deliver(ctx, letter{notice: &notices[i], reset: gap}) {
				return errLoopBroke
			}
		}
		w.cursor = from
	}
	return nil
}

// withoutSuperseded leaves out the versions whose value has been replaced. Only the
// newest is stored, and its own notice is further on in the stream.
func (w *watcher) withoutSuperseded(ctx context.Context, aggregate string, notices []values.Notice) ([]values.Notice, error) {
	newest := map[string]int64{}
	var keys []string
	for _, notice := range notices {
		if _, seen := newest[notice.Key]; !seen {
			keys = append(keys, notice.Key)
		}
		newest[notice.Key] = notice.Version
	}
	found, err := values.Peek(ctx, w.client.store, aggregate, keys)
	if err != nil {
		return nil, err
	}
	for i, value := range found {
		if value != nil {
			newest[keys[i]] = max(newest[keys[i]], value.Version)
		}
	}
	return slices.DeleteFunc(notices, func(notice values.Notice) bool { return notice.Version < newest[notice.Key] }), nil
}
