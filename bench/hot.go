package main

import (
	"context"
	"encoding/json"
	"slices"
	"time"

	"github.com/settle/settle/bench/system"
)

// hotKeys has events, rebuilds and readers all meet on a few keys. Each round trip to Redis takes delay longer.
func hotKeys(delay time.Duration) func(context.Context, *trial) (result, error) {
	const keys, readers, eventsPerSecond, seconds = 200, 32, 5000, 3
	return func(ctx context.Context, t *trial) (_ result, err error) {
		if delay > 0 {
			if t.spec.Redis, err = t.startDelayLine(ctx, t.spec.Redis, delay); err != nil {
				return result{}, err
			}
		}
		p, err := t.setUp(ctx, workers, system.Load{
			Events: eventsPerSecond * seconds, Keys: keys, Batch: 25, Senders: 8, Interval: time.Second / eventsPerSecond,
		})
		if err != nil {
			return result{}, err
		}

		spec := t.spec
		spec.Crowd = &system.Crowd{Readers: readers, Keys: t.scaled(keys), Duration: time.Duration(t.scaled(int(seconds * time.Second)))}
		var reads system.Reads
		crowd, err := t.spawn("crowd", spec, func(line string) error { return json.Unmarshal([]byte(line), &reads) })
		if err != nil {
			return result{}, err
		}
		r, err := t.measure(ctx, p)
		if err == nil {
			err = await(ctx, crowd.done)
		}
		if err != nil {
			return r, err
		}

		slices.Sort(reads.Waits)
		count := float64(len(reads.Waits))
		r.value, r.cpu = count/reads.Elapsed.Seconds(), r.cpu*float64(r.events)/count
		r.median, r.longestWait = millis(percentile(reads.Waits, 50)), millis(percentile(reads.Waits, 99))
		return r, nil
	}
}
