package store

import (
	"strconv"
	"strings"
	"time"
)

var claimStep = newStep[claimArgs, claimResults]("claim")

// A Claim asks for keys to rebuild. After an error, send the same Claim again:
// it may have taken keys whose names were lost with its reply.
type Claim struct {
	Worker    string
	Number    int64 // rises with each new Claim of the worker on this queue
	Lease     time.Duration
	Slots     int
	BatchSize int  // how many keys a slot takes; 0 is as 1
	Idle      bool // the worker runs no rebuild, of any aggregate
	Vets      bool // a relay in its own process tells it how keys are spelled
}

func (c Claim) token() string { return c.Worker + ":" + strconv.FormatInt(c.Number, 10) }

// A Rebuild is a claimed key.
type Rebuild struct {
	Key          string
	Fence        int64
	Attempt      int
	Events       int
	Reason       string
	TraceParents []string
	Spellings    []string // see ShareSpellings
	token        string
}

// owner is how a rebuild shows a script that the key is its own.
type owner struct {
	Key   string `lua:"key"`
	Token string `lua:"token"`
	Fence int64  `lua:"fence,text"`
}

func (r *Rebuild) owner() owner { return owner{Key: r.Key, Token: r.token, Fence: r.Fence} }

type (
	claimArgs struct {
		Worker string `lua:"worker"`
		Number int64  `lua:"number"`
		Token  string `lua:"token"`
		Lease  Millis `lua:"lease,text"`
		Slots  int    `lua:"slots"`
		Idle   bool   `lua:"idle"`
		Batch  int    `lua:"batch,optional"`
		Vets   bool   `lua:"vets,optional"`
	}
	claimResults struct {
		Rebuilds []struct {
			Key      string `lua:"key"`
			Failures int    `lua:"failures"`
			Events   int    `lua:"events"`
			Reason   string `lua:"reason"`
			Traces   string `lua:"traces"`
		} `lua:"rebuilds"`
		Fence     int64  `lua:"fence,text"`
		Next      *delay `lua:"next"`
		Outgoing  string `lua:"outgoing"`
		Spellings string `lua:"spellings"`
	}
)

func (c Claim) args() claimArgs {
	args := claimArgs{Worker: c.Worker, Number: c.Number, Token: c.token(), Lease: ToMillis(c.Lease), Slots: min(c.Slots, MaxBatch), Idle: c.Idle, Vets: c.Vets}
	if c.BatchSize > 1 { // whole batches, of about 500 keys in all
		args.Batch, args.Slots = c.BatchSize, c.BatchSize*min(c.Slots, max(MaxBatch/2/c.BatchSize, 1))
	}
	return args
}

func (c Claim) rebuildsOf(results claimResults) []Rebuild {
	rebuilds, token := make([]Rebuild, len(results.Rebuilds)), c.token()
	var spellings []string
	if results.Spellings != "" {
		spellings = strings.Split(results.Spellings, separator)
	}
	for i, r := range results.Rebuilds {
		rebuilds[i] = Rebuild{
			Key: r.Key, Fence: results.Fence, Attempt: r.Failures + 1, Events: r.Events, Reason: r.Reason, TraceParents: strings.Fields(r.Traces),
			Spellings: spellings, token: token,
		}
	}
	return rebuilds
}
