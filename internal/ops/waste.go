package ops

import (
	"maps"
	"slices"

	"github.com/settle/settle/internal/store/queue"
)

// Waste tells of the rebuilds of the last hour or two that changed nothing.
type Waste struct {
	Rebuilds  int64  `json:"rebuilds"`
	Unchanged int64  `json:"unchanged"`
	Cause     string `json:"cause"` // the table, or the events' reason, behind most of those
	ByCause   int64  `json:"by_cause"`
}

// Share returns the part of the rebuilds that changed nothing. w may be nil.
func (w *Waste) Share() float64 {
	if w == nil {
		return 0
	}
	return float64(w.Unchanged) / float64(w.Rebuilds)
}

// wasteOf returns nil if there is none.
func wasteOf(counted queue.Waste) *Waste {
	w := Waste{Rebuilds: counted.Rebuilds}
	for _, cause := range slices.Sorted(maps.Keys(counted.Unchanged)) {
		count := counted.Unchanged[cause]
		w.Unchanged += count
		if count > w.ByCause {
			w.Cause, w.ByCause = cause, count
		}
	}
	if w.Unchanged == 0 || w.Rebuilds == 0 {
		return nil
	}
	return &w
}
