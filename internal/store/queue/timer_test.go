package queue_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"
)

func TestOthersStandByOnlyWhileTheTimersOwnerKeepsUp(t *testing.T) {
	const untilDue = 1001 * time.Millisecond
	for name, tc := range map[string]struct {
		idle, othersStandBy bool
		late                time.Duration
	}{
		"idle and on time": {idle: true, othersStandBy: true},
		"busy":             {idle: false},
		"late":             {idle: true, late: 50 * time.Millisecond},
	} {
		t.Run(name, func(t *testing.T) {
			onBoth(t, debounced, func(t *testing.T, f *fixture) {
				f.invalidate("first")
				f.pass(untilDue + tc.late)
				f.invalidate("second")
				claim := f.newClaim(10)
				claim.Idle = tc.idle
				owners := f.take(f.queue, claim)
				require.Len(t, owners.Calls, 1)
				require.Equal(t, untilDue, owners.Next)
				require.Equal(t, tc.othersStandBy, f.take(f.peer, f.newClaim(10)).IsStandby)
			})
		})
	}
}
