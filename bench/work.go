package main

import (
	"context"
	"time"

	"github.com/settle/settle/bench/system"
)

const (
	measured = "board" // the queue, or aggregate, whose rebuilds are counted
	workers  = 3
	debounce = 300 * time.Millisecond
	// Two batches are in flight, so that Redis works on one while the next is encoded.
	batch, batchSenders = 1000, 2
)

// A work is one kind of load, and one table of the report.
type work struct {
	name     string // on the command line
	title    string
	unit     string    // of result.value
	better   direction // for result.value
	per      string    // what result.cpu is the cost of; empty if it means nothing
	debounce time.Duration
	masters  int // of its Cluster; 0 for a single Redis
	systems  []*system.System
	run      func(ctx context.Context, t *trial) (result, error)
	columns  []column // beyond the value and the CPU

	race bool // the target is a ratio to the best peer's value
	long bool // too long to repeat
}

// A result is what one run measured.
type result struct {
	value   float64
	cpu     float64 // Redis's, in microseconds for each unit of work
	elapsed time.Duration

	busiestCPU     float64 // like cpu, which adds up all masters, but of the busiest
	mostAggregates int     // on one master

	events, keys    int // that were sent, and so changed
	rebuilds, stale int
	accepted        float64 // events a second, as the producer saw it

	earliest, median float64 // lateness, in milliseconds
	longestWait      float64 // for a lock, or p99 for a read, in milliseconds

	workerBytes, bytesPerKey, peakPerKey float64
}

// queues lists the systems that keep keys fresh, with the River that suits the work.
func queues(river *system.System) []*system.System {
	return []*system.System{
		system.Settle, system.Release, system.Asynq, system.AsynqTuned, system.AsynqGroups, river, system.BullMQ, system.PubSub,
	}
}

var (
	storm = &work{
		name: "storm", title: "Storm: 100,000 events on 1,000 keys, in batches",
		unit: "events/s", better: higher, per: "event", debounce: debounce, race: true,
		systems: []*system.System{
			system.Settle, system.Release, system.SettleXADD, system.ReleaseXADD,
			system.Asynq, system.AsynqTuned, system.AsynqGroups,
			system.River, system.BullMQ, system.PubSub, system.XADD,
		},
		run:     throughput(system.Load{Events: 100_000, Keys: 1000, Batch: batch, Senders: batchSenders}),
		columns: []column{acceptedColumn, eventsColumn, rebuildsColumn, staleColumn},
	}
	singly = &work{
		name: "singly", title: "The same storm from 32 callers, one event a call",
		unit: "events/s", better: higher, per: "event", debounce: debounce, race: true, systems: queues(system.River),
		run:     throughput(system.Load{Events: 100_000, Keys: 1000, Batch: 1, Senders: 32}),
		columns: storm.columns,
	}
	distinct = &work{
		name: "distinct", title: "20,000 distinct keys, no debounce",
		unit: "keys/s", better: higher, per: "key", race: true,
		systems: []*system.System{system.Settle, system.Release, system.Asynq, system.AsynqTuned, system.River, system.BullMQ, system.PubSub},
		run:     throughput(system.Load{Events: 20_000, Keys: 20_000, Batch: batch, Senders: batchSenders}),
		columns: []column{eventsColumn, rebuildsColumn, staleColumn},
	}
	drain = &work{
		name: "drain", title: "Draining a backlog of 1 million events on 1,000 keys",
		unit: "events/s", better: higher, per: "event", debounce: debounce,
		systems: []*system.System{system.SettleXADD, system.ReleaseXADD, system.XADD},
		run:     backlog(1_000_000),
		columns: []column{secondsColumn, rebuildsColumn, staleColumn},
	}
	drainTenth = &work{
		name: "drain-tenth", title: "Draining a backlog of 100,000 events on 1,000 keys",
		unit: "events/s", better: higher, per: "event", debounce: debounce,
		systems: []*system.System{system.SettleXADD, system.ReleaseXADD},
		run:     backlog(100_000),
		columns: drain.columns,
	}
	late = &work{
		name: "late", title: "Lateness past the debounce, at 200 events a second",
		unit: "p99 ms", better: lower, per: "event", debounce: debounce, systems: queues(system.RiverSnooze),
		run:     lateness(false),
		columns: []column{medianColumn, earliestColumn, rebuildsColumn, staleColumn},
	}
	neighbour = &work{
		name: "neighbour", title: "The same lateness while another aggregate storms",
		unit: "p99 ms", better: lower, debounce: debounce, systems: queues(system.RiverSnooze),
		run:     lateness(true),
		columns: late.columns,
	}
	tenants = &work{
		name: "tenants", title: "A small tenant's lateness beside a large tenant's 2,000 keys, at 100 ms a rebuild",
		unit: "p99 ms", better: lower, debounce: debounce,
		systems: []*system.System{system.Settle, system.Release, system.AsynqHashed, system.RiverPriority, system.BullMQPriority},
		run:     besideBacklog,
		columns: []column{medianColumn, earliestColumn, bothTenantsColumn, rebuildsColumn, staleColumn},
	}
	hot = &work{
		name: "hot", title: "32 readers of fresh values, on 200 keys that take 5,000 events a second",
		unit: "reads/s", better: higher, per: "read", debounce: 50 * time.Millisecond,
		systems: []*system.System{system.Settle, system.Release},
		run:     hotKeys(0),
		columns: []column{medianColumn, slowReadColumn, rebuildsColumn, staleColumn},
	}
	hotFar = &work{
		name: "hot-far", title: "The same with 5 ms more to Redis and back",
		unit: hot.unit, better: higher, per: hot.per, debounce: hot.debounce, systems: hot.systems,
		run:     hotKeys(5 * time.Millisecond),
		columns: hot.columns,
	}
	midRebuild = &work{
		name: "mid-rebuild", title: "100 keys changed during their rebuild",
		unit: "keys left stale", systems: queues(system.River),
		run:     changeMidRebuild,
		columns: []column{rebuildsColumn},
	}
	lock = &work{
		name: "lock", title: "Lock and release, uncontended",
		unit: "locks/s", better: higher, per: "lock", race: true,
		systems: []*system.System{system.Settle, system.Release, system.Redislock, system.Redsync},
		run:     locking(1, time.Second),
	}
	handOver = &work{
		name: "hand-over", title: "Handing one lock over among 32 waiters",
		unit: "hand-overs/s", better: higher, per: "hand-over", race: true,
		systems: []*system.System{system.Settle, system.Release, system.Redislock, system.RedislockTuned, system.Redsync, system.RedsyncTuned},
		run:     locking(32, 1500*time.Millisecond),
		columns: []column{longestWaitColumn},
	}
	clusterOfOne = &work{
		name: "cluster-1", title: "10,000 distinct keys over 48 aggregates, on a Cluster of one master",
		unit: "busiest master's µs/key", better: lower, per: "key", masters: 1,
		systems: []*system.System{system.Settle, system.Release},
		run:     scaleOut,
		columns: []column{aggregatesColumn, rateColumn, rebuildsColumn, staleColumn},
	}
	clusterOfThree = &work{
		name: "cluster-3", title: "The same on a Cluster of three masters",
		unit: clusterOfOne.unit, better: lower, per: "key", masters: 3, systems: clusterOfOne.systems,
		run:     scaleOut,
		columns: clusterOfOne.columns,
	}
	keysTenth = &work{
		name: "keys-tenth", title: "100,000 distinct keys on one worker",
		unit: "keys/s", better: higher, per: "key", long: true, systems: []*system.System{system.Settle, system.Release},
		run:     footprint(100_000),
		columns: []column{secondsColumn, workerColumn, bytesColumn, peakColumn, rebuildsColumn, staleColumn},
	}
	keys = &work{
		name: "keys", title: "1 million distinct keys on one worker",
		unit: "keys/s", better: higher, per: "key", long: true, systems: []*system.System{system.Settle, system.Release},
		run:     footprint(1_000_000),
		columns: keysTenth.columns,
	}
)

var works = []*work{
	storm, singly, distinct, drain, drainTenth, late, neighbour, tenants, hot, hotFar, midRebuild, lock, handOver,
	clusterOfOne, clusterOfThree, keysTenth, keys,
}
