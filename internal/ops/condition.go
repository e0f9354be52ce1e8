package ops

import (
	"context"
	"strings"

	"github.com/settle/settle/internal/store"
)

// refusals puts into plain words why Redis takes no writes, by the code of its error.
var refusals = map[string]string{
	"OOM":        "Redis is full, so it refuses invalidations and reads of missing keys; raise its maxmemory, or purge keys",
	"READONLY":   readOnly + ", since it is a replica, so nothing is invalidated or rebuilt; point SETTLE_REDIS_URL at the master, or finish the failover",
	"MISCONF":    readOnly + ", since it cannot save to its disk, so nothing is invalidated or rebuilt; see its log, and make room on the disk",
	"NOREPLICAS": readOnly + ", since it has fewer replicas than its min-replicas-to-write, so nothing is invalidated or rebuilt; bring a replica back",
}

const nearlyFull = "Redis is nearly full, so reads of missing keys are refused; raise its maxmemory, or purge keys"

const readOnly = "Redis is read-only"

func isReadOnly(warning []string) bool {
	return len(warning) > 0 && strings.HasPrefix(warning[0], readOnly)
}

// blameRedis names the true cause where processes, which cannot write to it, would seem to be gone.
func (s *Status) blameRedis() {
	for i := range s.Aggregates {
		s.Aggregates[i].blameRedis()
	}
	for _, feeds := range [][]Feed{s.Routes, s.Outboxes} {
		for i, feed := range feeds {
			if feed.Down {
				feeds[i] = Feed{Name: feed.Name, Error: "it cannot report, since " + readOnly, LagUnknown: true}
			}
		}
	}
}

func (a *Aggregate) blameRedis() {
	if a.Health != HealthUnreadable {
		a.Health = HealthReadOnly
	}
	if a.Unproved != nil {
		a.Unproved.Reason = readOnly
	}
}

// conditionWarning passes over other refusals: whoever asks for the status may well have no right to write.
func conditionWarning(condition store.Condition, err error) ([]string, error) {
	if isRefusal(err) {
		return nil, nil
	}
	for code, words := range refusals {
		if strings.Contains(condition.Refusal, code+" ") {
			return []string{words}, nil
		}
	}
	if condition.NearlyFull {
		return []string{nearlyFull}, nil
	}
	return nil, err
}

// shardWarning is for a Cluster, where one master may be full and the others well.
func (f Fleet) shardWarning(ctx context.Context, aggregate string) ([]string, error) {
	if !f.store.Sharded() {
		return nil, nil
	}
	return conditionWarning(f.store.Condition(ctx, f.store.Keys(aggregate)))
}
