package worker

import (
	"cmp"
	"context"
	"regexp"
	"sync"
	"time"

	"github.com/settle/settle/internal/base/text"
	"github.com/settle/settle/internal/store/queue"
)

const (
	// mostCauses bounds those that a worker tells apart in an hour. An app may give each event a reason of its own.
	mostCauses = 50
	// reportThriftEvery spares Redis where nothing is wasted.
	reportThriftEvery = 30 * time.Second
)

// A wasteTally counts an aggregate's rebuilds until the next sweep.
type wasteTally struct {
	mu       sync.Mutex
	counted  queue.Waste
	reported time.Time
	causes   map[string]bool
	since    time.Time // of those
}

// changeOfTable matches the end of a trigger's reason, before which is its table.
var changeOfTable = regexp.MustCompile(`\.(insert|update|delete|truncate)$`)

func (t *wasteTally) add(r *rebuild) {
	t.mu.Lock()
	defer t.mu.Unlock()
	t.counted.Rebuilds++
	if r.report.Outcome != Unchanged {
		return
	}
	const longestCause = 80
	cause := cmp.Or(text.Cut(text.Printable(changeOfTable.ReplaceAllString(r.Reason, "")), longestCause), "events with no reason")
	if r.Events == 0 {
		cause = "no event"
	}
	if time.Since(t.since) > time.Hour {
		t.causes, t.since = map[string]bool{}, time.Now()
	}
	if !t.causes[cause] && len(t.causes) >= mostCauses {
		cause = "other reasons"
	}
	if t.counted.Unchanged == nil {
		t.counted.Unchanged = map[string]int64{}
	}
	t.causes[cause] = true
	t.counted.Unchanged[cause]++
}

// report loses its counts if Redis does not take them. They are only a guide.
func (t *wasteTally) report(ctx context.Context, q *queue.Queue) {
	t.mu.Lock()
	counted := t.counted
	isDue := counted.Unchanged != nil || counted.Rebuilds > 0 && time.Since(t.reported) > reportThriftEvery
	if isDue {
		t.counted, t.reported = queue.Waste{}, time.Now()
	}
	t.mu.Unlock()
	if isDue {
		_ = q.CountWaste(ctx, counted)
	}
}
