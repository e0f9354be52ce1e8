package ops

import (
	"context"
	"strings"

	"github.com/settle/settle/internal/store"
)

// readOnlyCauses puts into plain words why Redis takes no writes, by the code of its error.
var readOnlyCauses = map[string]string{
	"READONLY":   "since it is a replica, so nothing is invalidated or rebuilt; point SETTLE_REDIS_URL at the master, or finish the failover",
	"MISCONF":    "since it cannot save to its disk, so nothing is invalidated or rebuilt; see its log, and make room on the disk",
	"NOREPLICAS": "since it has fewer replicas than its min-replicas-to-write, so nothing is invalidated or rebuilt; bring a replica back",
}

const (
	full       = "Redis is full, so it refuses invalidations and reads of missing keys; raise its maxmemory, or purge keys"
	nearlyFull = "Redis is nearly full, so reads of missing keys are refused; raise its maxmemory, or purge keys"
	readOnly   = "Redis is read-only"
)

// A condition is what ails one Redis server.
type condition struct {
	warnings   []string
	isReadOnly bool // so silence says nothing of a process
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

// conditionOf passes over other refusals: whoever asks for the status may well have no right to write.
func conditionOf(found store.Condition, err error) (condition, error) {
	if isRefusal(err) {
		return condition{}, nil
	}
	for code, cause := range readOnlyCauses {
		if strings.Contains(found.Refusal, code+" ") {
			return condition{warnings: []string{readOnly + ", " + cause}, isReadOnly: true}, nil
		}
	}
	switch {
	case strings.Contains(found.Refusal, "OOM "):
		return condition{warnings: []string{full}}, nil
	case found.NearlyFull:
		return condition{warnings: []string{nearlyFull}}, nil
	}
	return condition{}, err
}

// shardCondition is for a Cluster, where one master may be full and the others well.
func (f Fleet) shardCondition(ctx context.Context, aggregate string) (condition, error) {
	if !f.store.Sharded() {
		return condition{}, nil
	}
	return conditionOf(f.store.Condition(ctx, f.store.Keys(aggregate)))
}
