package state

// This file is the rule of what is fresh. No value is, unless every path from its source
// has lately shown that nothing is missing. A path that is dead, behind or has a gap
// only has to stop showing that, so nobody must think of each way in which it can fail.

// DefaultMaxLag is that of a Policy that names none.
const DefaultMaxLag Millis = 5000

// Pace returns how often the paths to an aggregate must be shown whole, so that it can miss a few turns and stay proved.
func Pace(maxLag Millis) Millis {
	const turns, quickest, slowest = 5, 50, 1000
	return min(max(maxLag/turns, quickest), slowest)
}

// LongAgo is the AsOf of a path that has never been shown whole.
const LongAgo Time = 1

// A Cause says why a path has been shown whole no further.
type Cause string

// The causes.
const (
	Behind      Cause = "behind"
	Gap         Cause = "gap"
	Blind       Cause = "blind"
	Upstream    Cause = "upstream"
	Backlog     Cause = "backlog"
	Lost        Cause = "lost"
	NoWorker    Cause = "no_worker"
	Unreadable  Cause = "unreadable"
	Unreachable Cause = "unreachable"
)

var causeWords = map[Cause]string{
	Behind:      "a feed has not caught up",
	Gap:         "a feed can miss changes",
	Blind:       "it can change unseen",
	Upstream:    "what it is derived from is stale",
	Backlog:     "its events wait to be marked",
	Lost:        "changes may have been lost",
	NoWorker:    "no worker vouches for it",
	Unreadable:  "Redis does not tell how far it has come",
	Unreachable: "Redis does not answer",
}

// Words returns the cause for a person. They name nothing of the installation, so anyone may see them.
func (c Cause) Words() string { return causeWords[c] }

// A Doubt says how far one path has been shown whole. Changes that committed after AsOf may be missing.
type Doubt struct {
	AsOf   Time   `json:"as_of"`
	Cause  Cause  `json:"cause"`
	From   string `json:"from,omitempty"`   // the feed
	Detail string `json:"detail,omitempty"` // for an operator: what is wrong, and what to do
	// EndsByRebuild says that a source's key is owed one, which will reach the dependent. Its own would be wasted until then.
	EndsByRebuild bool `json:"ends_by_rebuild,omitempty"`

	// It concerns these keys, or with none the whole aggregate.
	Keys     []string `json:"keys,omitempty"`
	Prefixes []string `json:"prefixes,omitempty"`
	Tags     []string `json:"tags,omitempty"`
}

// Names returns how many keys, prefixes and tags the doubt has.
func (d *Doubt) Names() int { return len(d.Keys) + len(d.Prefixes) + len(d.Tags) }

// IsWhole reports whether the doubt concerns every key.
func (d *Doubt) IsWhole() bool { return d.Names() == 0 }

// Since returns AsOf for a person, or none if that is not known.
func (d *Doubt) Since() Time {
	if d.AsOf <= LongAgo {
		return 0
	}
	return d.AsOf
}

// Reason returns all that is known of the doubt, for an operator.
func (d *Doubt) Reason() string {
	if d.Detail == "" {
		return d.Cause.Words()
	}
	return d.Cause.Words() + ": " + d.Detail
}

// asOf lets a rebuild stand in for a path: it has read the source itself. But a dependent's
// may have read a stale value, and an aggregate that Redis does not tell of may be one.
func (d *Doubt) asOf(claimed Time) Time {
	if d.Cause == Upstream || d.Cause == Unreadable {
		return d.AsOf
	}
	return max(d.AsOf, claimed)
}

// A Vouch is what a worker has last shown of an aggregate's feeds: all that committed before
// each doubt's time has reached the records. An aggregate with no feed has the zero Vouch.
type Vouch struct {
	At     Time    `json:"at"`
	Doubts []Doubt `json:"doubts"`
}

// A Proof is all the doubts about an aggregate, ready to judge its values.
type Proof struct {
	Doubts []Doubt

	whole                []*Doubt
	keys, prefixes, tags map[string]*Doubt // the oldest of each
}

// NewProof returns the Proof of some doubts. Of equally old ones, it gives the first as the reason.
func NewProof(doubts []Doubt) *Proof {
	p := &Proof{Doubts: doubts}
	for i := range doubts {
		d := &doubts[i]
		if d.IsWhole() {
			p.whole = append(p.whole, d)
		}
		p.keys, p.prefixes, p.tags = index(p.keys, d.Keys, d), index(p.prefixes, d.Prefixes, d), index(p.tags, d.Tags, d)
	}
	return p
}

func index(oldest map[string]*Doubt, names []string, d *Doubt) map[string]*Doubt {
	for _, name := range names {
		if oldest == nil {
			oldest = map[string]*Doubt{}
		}
		oldest[name] = older(oldest[name], d, 0)
	}
	return oldest
}

// older returns the doubt that holds a value further back. Either may be nil.
func older(a, b *Doubt, claimed Time) *Doubt {
	switch {
	case a == nil:
		return b
	case b == nil, a.asOf(claimed) < b.asOf(claimed):
		return a
	case b.asOf(claimed) < a.asOf(claimed), b.AsOf < a.AsOf:
		return b
	}
	return a
}

// Whole returns the oldest doubt that concerns every key, or nil if there is none.
func (p *Proof) Whole() (oldest *Doubt) {
	for _, d := range p.whole {
		oldest = older(oldest, d, 0)
	}
	return oldest
}

// HasTags reports whether a key's tags bear on its doubts.
func (p *Proof) HasTags() bool { return p.tags != nil }

// AsOf returns the time before which every change is in a value, or has made its key owed. The value's
// rebuild was claimed at that time. It also returns the doubt that allows no later one; with none, the time is none too.
func (p *Proof) AsOf(key string, tags []string, claimed Time) (Time, *Doubt) {
	oldest := p.keys[key]
	for _, d := range p.whole {
		oldest = older(oldest, d, claimed)
	}
	for length := 1; length <= len(key) && p.prefixes != nil; length++ {
		oldest = older(oldest, p.prefixes[key[:length]], claimed)
	}
	for _, tag := range tags {
		oldest = older(oldest, p.tags[tag], claimed)
	}
	if oldest == nil {
		return 0, nil
	}
	return oldest.asOf(claimed), oldest
}

// IsDueAgain reports whether a reader may have an unproved value rebuilt. That is so at most once per max_lag.
func (r *Record) IsDueAgain(now Time, maxLag Millis) bool {
	return r.Value.Exists() && !r.IsBusy() && r.Failure.Retry <= now && now.Sub(r.LastRebuild) >= maxLag
}
