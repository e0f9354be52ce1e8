package main

import (
	"fmt"
	"strings"

	"github.com/settle/settle/bench/system"
)

// headroom is the share of its one core that a master is planned to use.
const headroom = 0.7

// capacityTable works out, from Redis's CPU for each unit of work, how many units fit in a second.
func capacityTable(all scores) string {
	var b strings.Builder
	header(&b, 2, "Unit of work", "From", "Redis µs", "One master, a second", "3 masters", "12 masters")
	add := func(unit, from string, cost float64) {
		perSecond := headroom * 1e6 / cost
		row(&b, unit, from, figure(cost), figure(perSecond), figure(3*perSecond), figure(12*perSecond))
	}
	if read, written := all[drain][system.SettleXADD], all[drain][system.XADD]; read != nil && written != nil {
		add("An event, pipelined, written and read", "`drain`, both rows", written.median(redisCPU)+read.median(redisCPU))
	}
	for _, u := range []struct {
		unit string
		work *work
	}{
		{"An event from one of 32 concurrent `Invalidate` calls", singly},
		{"A rebuild, with its event and the handler's GET and SET", distinct},
		{"The same at 1 million keys", keys},
		{"The same at a light load, with nothing to batch", late},
		{"A lock and its release", lock},
	} {
		if rs := all[u.work][system.Settle]; rs != nil {
			add(u.unit, "`"+u.work.name+"`", rs.median(redisCPU))
		}
	}
	fmt.Fprintf(&b, "\nEach master is taken to use %.0f%% of one core.\n", headroom*100)
	return b.String()
}
