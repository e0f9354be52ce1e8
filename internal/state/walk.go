package state

import "cmp"

// A Walk takes the events of a prefix or a tag to each of its keys, a page at a time.
// More events join the walk under way, and send it round once more.
type Walk struct {
	News   News     `json:"news"`
	Hops   int      `json:"hops,omitempty"` // how many aggregates have passed the change on unbuilt
	Began  Time     `json:"began"`
	Pages  int      `json:"pages"`            // that it has marked
	Cursor *string  `json:"cursor,omitempty"` // the last key that this lap has reached
	Lap    Position `json:"lap"`              // every key of this lap hears the events up to here
}

// Join adds events.
func (w *Walk) Join(news News, hops int, now Time) {
	if w.Began == 0 {
		*w = Walk{News: news, Hops: hops, Began: now}
		return
	}
	if news.Low.Before(w.News.Low) {
		w.News.Low = news.Low
	}
	w.News.High, w.News.Events = Later(w.News.High, news.High), news.Events
	w.News.Now, w.News.Reason = w.News.Now || news.Now, cmp.Or(news.Reason, w.News.Reason)
	w.News.Traces, w.Hops = JoinTraces(w.News.Traces, news.Traces), min(w.Hops, hops)
}

// Advance notes a page whose keys have heard the events up to heard. last is its last key, or
// nil at the end of the lap. It reports whether the walk is over.
func (w *Walk) Advance(heard Position, last *string) (isOver bool) {
	if w.Cursor == nil {
		w.Lap = heard
	}
	w.Cursor, w.Pages = last, w.Pages+1
	if last != nil {
		return false
	}
	// Every key has heard all up to the lap's position, so waits for those events may end.
	w.News.Low = w.Lap.At(w.Lap.ID.Next())
	return !w.Lap.Before(w.News.High)
}
