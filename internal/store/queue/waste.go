package queue

import (
	"context"
	"strconv"
	"time"

	"github.com/redis/go-redis/v9"
)

// Waste counts rebuilds, and those among them that changed nothing.
type Waste struct {
	Rebuilds  int64
	Unchanged map[string]int64 // by cause, which is never empty
}

// Each hour has a hash of its own, which lapses. So what a deploy has mended drops out.
func (k keys) waste(at time.Time) string {
	return k.Named("waste:" + strconv.FormatInt(at.Truncate(time.Hour).Unix(), 10))
}

const allRebuildsField = ""

// CountWaste adds to the fleet's.
func (q *Queue) CountWaste(ctx context.Context, more Waste) error {
	pipe, key := q.store.Redis().Pipeline(), q.keys.waste(time.Now())
	pipe.HIncrBy(ctx, key, allRebuildsField, more.Rebuilds)
	for cause, count := range more.Unchanged {
		pipe.HIncrBy(ctx, key, cause, count)
	}
	pipe.PExpire(ctx, key, 2*time.Hour)
	_, err := pipe.Exec(ctx)
	return err
}

// queueWaste adds to a pipeline the read of this hour's and the last one's.
func (q *Queue) queueWaste(ctx context.Context, pipe redis.Pipeliner) (result func() Waste) {
	now := time.Now()
	hours := []*redis.MapStringStringCmd{pipe.HGetAll(ctx, q.keys.waste(now)), pipe.HGetAll(ctx, q.keys.waste(now.Add(-time.Hour)))}
	return func() Waste {
		counts := map[string]int64{}
		for _, hour := range hours {
			for cause, text := range hour.Val() {
				count, _ := strconv.ParseInt(text, 10, 64)
				counts[cause] += count
			}
		}
		rebuilds := counts[allRebuildsField]
		delete(counts, allRebuildsField)
		if len(counts) == 0 {
			return Waste{Rebuilds: rebuilds}
		}
		return Waste{Rebuilds: rebuilds, Unchanged: counts}
	}
}
