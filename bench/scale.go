package main

import (
	"context"
	"errors"
	"slices"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/bench/system"
)

// backlog fills Settle's stream while no worker runs. The limit's figure is the
// filling. Settle's runs from the workers' start until every event is
// marked and every key is fresh.
func backlog(events int) func(context.Context, *trial) (result, error) {
	return func(ctx context.Context, t *trial) (result, error) {
		p, err := t.setUp(ctx, 0, system.Load{Events: events, Keys: 1000, Batch: batch, Senders: batchSenders})
		if err != nil {
			return result{}, err
		}
		if !t.system.Works() {
			return t.measure(ctx, p)
		}
		sent, err := p.send(ctx)
		if err != nil {
			return result{}, err
		}
		stream, err := t.rdb.XInfoStream(ctx, system.EventStream(measured)).Result()
		if err != nil {
			return result{}, err
		}
		cpu, err := t.redisCPU(ctx)
		if err != nil {
			return result{}, err
		}
		if err := t.startWorkers(ctx, workers); err != nil {
			return result{}, err
		}
		err = until(ctx, "the backlog is marked", func() (bool, error) { return t.hasMarked(ctx, stream.LastGeneratedID) })
		if err != nil {
			return result{}, err
		}
		sent.Ended = time.Now().UnixMicro()
		sent.Began = sent.Ended
		for _, worker := range t.workers {
			sent.Began = min(sent.Began, worker.began)
		}
		return t.follow(ctx, sent, cpu)
	}
}

// hasMarked reports whether the workers are done with the events up to last. The checkout
// says so with a cursor, and the release by acknowledging them.
func (t *trial) hasMarked(ctx context.Context, last string) (bool, error) {
	cursor, err := t.rdb.HGet(ctx, "settle:{"+measured+"}:state", "\xffcursor").Result()
	if !errors.Is(err, redis.Nil) {
		return cursor == last, err
	}
	groups, err := t.rdb.XInfoGroups(ctx, system.EventStream(measured)).Result()
	return slices.ContainsFunc(groups, func(group redis.XInfoGroup) bool { return group.LastDeliveredID == last && group.Pending == 0 }), err
}

// footprint has one worker build many keys, and weighs it and Redis.
func footprint(keys int) func(context.Context, *trial) (result, error) {
	return func(ctx context.Context, t *trial) (result, error) {
		empty, err := system.Info(ctx, t.rdb, "Memory", "used_memory")
		if err != nil {
			return result{}, err
		}
		p, err := t.setUp(ctx, 1, system.Load{Events: keys, Keys: keys, Batch: batch, Senders: batchSenders})
		if err != nil {
			return result{}, err
		}
		r, err := t.measure(ctx, p)
		if err != nil {
			return r, err
		}
		if r.workerBytes, err = t.workers[0].peakMemory(); err != nil {
			return r, err
		}
		peak, err := system.Info(ctx, t.rdb, "Memory", "used_memory_peak")
		if err != nil {
			return r, err
		}
		atRest, err := t.memoryAtRest(ctx)
		r.bytesPerKey = (atRest-empty)/float64(r.keys) - system.ValueSize
		r.peakPerKey = (peak - empty) / float64(r.keys)
		return r, err
	}
}

// memoryAtRest weighs Redis without the handler's own keys, once Settle has
// trimmed the events that it has read. What it is slow to trim counts.
func (t *trial) memoryAtRest(ctx context.Context) (float64, error) {
	if err := t.results.Do(ctx, "FLUSHDB", "SYNC").Err(); err != nil {
		return 0, err
	}
	began := time.Now()
	err := until(ctx, "the events are trimmed", func() (bool, error) {
		length, err := t.rdb.XLen(ctx, system.EventStream(measured)).Result()
		return length <= batch || time.Since(began) > 5*time.Second, err
	})
	if err != nil {
		return 0, err
	}
	return system.Info(ctx, t.rdb, "Memory", "used_memory")
}
