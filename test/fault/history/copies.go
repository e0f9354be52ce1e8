package history

import (
	"net/http"
	"strconv"
	"time"
)

// A Copy is a key whose value repeats a counter of the source. A change reaches
// it by any path, such as an outbox or another aggregate's on_change, so it is
// judged from end to end: by what a reader gets.
//
// Each of its Writes raised the counter by one, from 0.
type Copy struct {
	Key
	MaxLag    time.Duration
	Redefined bool // a deploy changes the path by which it hears
	Followed  bool // nothing but its query says what it reads
	// Rushed is a dependent whose MaxLag leaves its source's proof less time to travel than the manual asks. Its alarms may be true.
	Rushed bool
}

// Compare adds to v whether read, one of its Reads from after the last write, shows every change
// that is promised. Like [Verdict.Owed], it finds a violation only once the
// faults have healed and the fleet has had its time.
//
// This is G12 if a deploy changed the copy's path meanwhile, G11 if it is followed, and otherwise G1.
func (v *Verdict) Compare(c *Conditions, k Copy, read Read) {
	j := judge{v, c, &k.Key}

	g := NoLostChange
	if k.Followed {
		g = FollowedQuery
	}
	for _, f := range j.Faults {
		if k.Redefined && f.Effect&Redeploys != 0 && f.meets(j.life()) {
			g = RollingDeploy
		}
	}
	promised := 0
	for i, w := range j.Writes {
		if w.Accepted {
			promised = i + 1
		}
	}
	if promised == 0 {
		return
	}

	j.settledReads()

	write := j.Writes[promised-1]
	if read.Status != http.StatusOK {
		j.require(g, false, "a value that was stored can no longer be read", write, read)
		return
	}
	// A later write that was not accepted may or may not show.
	count, err := strconv.Atoi(read.Body)
	j.require(g, err == nil && promised <= count && count <= len(j.Writes), "a value does not equal its source", write, read)
}

// settledReads requires that each which succeeded shows every write that had ended before it began.
func (j judge) settledReads() {
	for _, read := range j.Reads {
		before := -1
		for i, w := range j.Writes {
			if w.Accepted && w.To < read.From {
				before = i
			}
		}
		if read.Settled && read.Status == http.StatusOK && before >= 0 {
			count, err := strconv.Atoi(read.Body)
			j.require(SettledRead, err == nil && count > before, "a settled read missed a change that had committed", j.Writes[before], read)
		}
	}
}
