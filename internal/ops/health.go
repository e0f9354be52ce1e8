package ops

// A Health is the one word for an aggregate: what an operator should look at first.
type Health string

// From worst to best. An aggregate has the first that applies.
const (
	HealthUnreadable  Health = "unreadable"
	HealthReadOnly    Health = "read_only" // its Redis takes no writes
	HealthNoWorker    Health = "no_worker"
	HealthPaused      Health = "paused"
	HealthBreakerOpen Health = "breaker_open"
	HealthUnproved    Health = "unproved"
	HealthFailing     Health = "failing"
	HealthWarning     Health = "warning"
	HealthWorking     Health = "working"
	HealthSettled     Health = "settled"
)

// NeedsAttention reports whether an operator should look at the aggregate.
func (h Health) NeedsAttention() bool { return h != HealthWorking && h != HealthSettled }

func healthOf(a Aggregate, isBreakerOpen bool) Health {
	switch {
	case a.Workers == 0:
		return HealthNoWorker
	case a.Paused:
		return HealthPaused
	case isBreakerOpen:
		return HealthBreakerOpen
	case a.Unproved != nil:
		return HealthUnproved
	case a.Failing > 0:
		return HealthFailing
	case len(a.Warnings) > 0 || len(a.Unretried) > 0:
		return HealthWarning
	case a.Backlog+a.Pending+a.Runnable+a.Running > 0:
		return HealthWorking
	}
	return HealthSettled
}
