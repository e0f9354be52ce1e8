package state

// A Record is all that is known of one key, beside its value's bytes. The zero Record is a key
// that nobody has heard of. No field names the state: [Key.State] reads it off the record and the clock.
//
// Always: a burst has a First, and the record then has a LastEvent; a running key is in no lane;
// a parked key has a burst, has been tried, and has no Retry; readers wait only for a busy key.
type Record struct {
	Value   Value
	Pending Burst // the events that no rebuild has taken yet
	Run     Run
	Readers Readers
	Failure Failure
	Audit   Audit
	Place   Place

	LastEvent   Time // this outlives the burst
	LastRebuild Time // when it ended
	LastRead    Time // roughly, and only under DormantAfter
	Grows       bool // its result was larger than Redis had room for
}

// A Value describes the stored result.
type Value struct {
	Fence   Fence    // of the rebuild that stored it
	Covers  Position // it reflects every event up to here
	Version Fence    // of the rebuild that last changed it
	Built   Time     // when that one ended
	Expires Time     // none for never
	TTL     Millis
	Digest  string // of its bytes
	Tags    string // a digest of them, if it has any
	Absent  bool
	Recheck Millis // it is an absence in doubt: how long after the last rebuild to ask again
	// IsOutdated says that it has gone without a rebuild, since nobody was reading it.
	IsOutdated bool
}

// Exists reports whether there is a value.
func (v *Value) Exists() bool { return v.Fence != 0 }

// A Burst is the events of one key that one rebuild will serve.
type Burst struct {
	First   Time // when the oldest came
	Urgency Urgency
	Counted Position // the stream's events up to here are in Events
	Bulk    bool     // only walks have reached the key
	Tenant  string   // the key's fair_by value

	// For the handler:
	Events int
	Reason string
	Traces string // traceparents, with spaces between
}

// Exists reports whether there is a burst.
func (b *Burst) Exists() bool { return b.First != 0 }

// An Urgency says why a burst skips the debounce.
type Urgency int

// The urgencies.
const (
	NotUrgent   Urgency = iota
	Undebounced         // it ends a quiet spell under Leading, warms the key, or has sat out its debounce before
	Now                 // an event said so, which also cuts a retry's delay short
)

// A Run is the rebuild that is running, with what it took from the record.
type Run struct {
	Claim
	Burst Burst
	Asked Time
}

// A Claim is one worker's right to rebuild some keys.
type Claim struct {
	Fence   Fence
	Claimed Position // the stream's end at that moment; the rebuild sees every change up to here
	Token   string   // names the worker
}

// Exists reports whether a rebuild is running.
func (r *Run) Exists() bool { return r.Fence != 0 }

// Readers are what those who read the key want of it.
type Readers struct {
	Asked   Time // they want a rebuild, with no event behind it
	Waiting Time // since when they wait for one to end
	Extend  bool // they want the value to live on
	Seen    Time // when one last came, while the key is failing
}

// A Failure is what has gone wrong since the last success.
type Failure struct {
	Count    int // of rebuilds that failed
	Deaths   int // of rebuilds in a row that lost their worker
	Attempts int // since the key was last parked
	Error    string
	Invalid  bool     // the key itself is at fault
	Tried    Position // what the failed rebuild had claimed
	Retry    Time     // the earliest next try
	Asked    bool     // the source itself asked for that delay
	Parked   bool     // there is no next try until an event comes
}

// An Audit counts a key's events for those who audit it, also events that its value already covers.
type Audit struct {
	Until  Time
	Events int
}

// A Place is where a key waits, and until when.
type Place struct {
	Lane   Lane
	Tenant string // has a lane of its own among the events
	At     Time
}

// A Lane is a queue of keys. Workers serve the lanes in turn, so that none starves.
type Lane string

// The lanes.
const (
	Awaited Lane = "awaited" // a reader waits, or an event said now
	Events  Lane = "events"
	Retries Lane = "retries" // apart, so that bad keys crowd out no good ones
	Bulk    Lane = "bulk"    // prefix, all, refresh, warm, and a value's new life
	Tidy    Lane = "tidy"    // no rebuild is wanted, but something in the record ends then
)

// IsZero reports whether nothing is known of the key.
func (r *Record) IsZero() bool { return *r == Record{} }

// OwedSince returns when the oldest event came that the value does not reflect. A key with one is stale.
func (r *Record) OwedSince() Time { return Earliest(r.Run.Burst.First, r.Pending.First) }

// IsBusy reports whether a rebuild is running or on the way.
func (r *Record) IsBusy() bool { return r.Pending.Exists() || r.Readers.Asked != 0 || r.Run.Exists() }

// HoldsValue reports whether the value must outlast its life, since someone wants its successor.
// A refresh alone does not show that anyone does.
func (r *Record) HoldsValue() bool {
	return r.OwedSince() != 0 || r.Readers.Asked != 0 || r.Run.Asked != 0
}
