package fault

import (
	"strings"

	"github.com/settle/settle/test/fault/history"
)

// A settleVersion is one of the two settle.yaml files between which the fleet
// goes back and forth. Each has what the other lacks, so every deploy both adds
// a promise and withdraws one.
type settleVersion int

const (
	widePattern settleVersion = iota // patterned also takes keys that begin with wideMark
	withLink                         // linkedSource has an on_change to linkedDependent
)

const wideMark = "eu-"

func (v settleVersion) other() settleVersion { return 1 - v }

func (v settleVersion) pattern() string {
	// Redis stores the pattern, so keyMark in it would pass for a leftover key.
	const narrow = `[a-z]+-\d.*`
	if v == widePattern {
		return "key_pattern: '(" + wideMark + ")?" + narrow + "'"
	}
	return "key_pattern: '" + narrow + "'"
}

func (v settleVersion) link() []string {
	if v == withLink {
		return []string{onChange(linkedDependent)}
	}
	return nil
}

// promises reports whether this version keeps a key fresh.
func (v settleVersion) promises(aggregate, key string) bool {
	switch {
	case aggregate == patterned && strings.HasPrefix(key, wideMark):
		return v == widePattern
	case aggregate == linkedDependent:
		return v == withLink
	}
	return true
}

// rollingDeploy restarts one worker with the other settle.yaml, and the rest
// when it heals. Until then the replicas differ.
var rollingDeploy = fault{
	name: "a rolling change of settle.yaml", hits: everyMortalWorker, effect: history.Delays | history.Redeploys, lasts: 2 * lease,
	inject: func(r *run, _ int) func() {
		const first = survivor + 1
		r.edges.version = r.edges.version.other()
		r.redeploy(first)
		return func() {
			for worker := first + 1; worker < workers; worker++ {
				r.redeploy(worker)
			}
		}
	},
}

func (f *fleet) redeploy(worker int) {
	f.daemons[worker].Stop()
	f.configure(worker)
	f.daemons[worker].Start()
}
