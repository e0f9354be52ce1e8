package fault

import (
	"regexp"
	"syscall"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/test/fault/history"
)

// conversionOf matches the write of a page of an aggregate's converted keys.
func conversionOf(aggregate string) *regexp.Regexp {
	return regexp.MustCompile(`zrem\r\n\$\d+\r\n` + regexp.QuoteMeta(redisKey(aggregate, "due")))
}

// upgrade kills the release's workers at work, but for one that it only freezes. The first of the
// new workers dies half way through the migration. Once the others have finished, the frozen one wakes.
var upgrade = fault{name: "a migration cut short", hits: aReader, effect: history.Delays | history.Freezes | history.Replays, inject: func(r *run, _ int) func() {
	const first, second, frozen = 0, 1, 2
	r.ambush(frozen, func() { r.daemons[frozen].Signal(syscall.SIGSTOP) })
	r.ambush(first, r.daemons[first].Kill)
	r.daemons[second].Kill()
	for _, daemon := range r.daemons {
		daemon.Binary = ""
	}

	cut := make(chan struct{})
	r.links[first].requests.set(cutAt(conversionOf(storm), cut))
	r.daemons[first].Start()
	testenv.Receive(r.t, cut)
	r.daemons[first].Kill()
	r.links[first].mend()
	require.Equal(r.t, "migrating", r.rdb.Get(r.t.Context(), redisKey("@fleet", "format")).Val())

	r.daemons[second].Start()
	r.daemons[first].Start()
	r.daemons[second].AwaitReady()
	return func() {
		r.daemons[frozen].Signal(syscall.SIGCONT)
		require.NotZero(r.t, r.daemons[frozen].Wait(), "the exit code of a worker of the release")
		r.daemons[frozen].Start()
	}
}}

func TestUpgradeThatIsCutShortKeepsTheGuarantees(t *testing.T) {
	released := testenv.ReleasedBinary(t)
	testenv.Binary(t)
	r := newRun(t, standalone(t), seed(t), []fault{flushScripts}, func(f *fleet) {
		for _, daemon := range f.daemons {
			daemon.Binary = released
		}
	})
	r.schedule.opening = blow{fault: upgrade, at: 2 * lease}
	r.play(0)
	r.report()
	r.requireNoViolation()
	require.Positive(t, r.verdict.Judged[history.NoLostChange])
}
