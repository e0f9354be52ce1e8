package history_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	. "github.com/settle/settle/test/fault/history" //nolint:revive // the histories read better
)

func TestACopyMustEqualItsSourceWhateverRedisHasLost(t *testing.T) {
	deploy := Fault{Span: span(500, 3000), Effect: Delays | Redeploys}
	lossAt := func(at int) Fault { return Fault{Span: span(at, at+10), Effect: Loses} }
	for name, tc := range map[string]struct {
		read      Read
		refused   bool // the second of the two writes
		redefined bool
		faults    []Fault
		judged    Guarantee
		broken    bool
	}{
		"equal":                     {read: Read{Status: 200, Body: "2"}, judged: NoLostChange},
		"behind":                    {read: Read{Status: 200, Body: "1"}, judged: NoLostChange, broken: true},
		"ahead":                     {read: Read{Status: 200, Body: "3"}, judged: NoLostChange, broken: true},
		"unreadable":                {read: Read{Status: 502}, judged: NoLostChange, broken: true},
		"behind a refused write":    {read: Read{Status: 200, Body: "1"}, refused: true, judged: NoLostChange},
		"behind after a loss":       {read: Read{Status: 200, Body: "1"}, faults: []Fault{lossAt(1200)}, judged: NoLostChange, broken: true},
		"beside a deploy":           {read: Read{Status: 200, Body: "1"}, faults: []Fault{deploy}, judged: NoLostChange, broken: true},
		"redefined by a deploy":     {read: Read{Status: 200, Body: "1"}, redefined: true, faults: []Fault{deploy}, judged: RollingDeploy, broken: true},
		"a loss during that deploy": {read: Read{Status: 200, Body: "1"}, redefined: true, faults: []Fault{deploy, lossAt(600)}, judged: RollingDeploy, broken: true},
	} {
		t.Run(name, func(t *testing.T) {
			k := Copy{Redefined: tc.redefined, Key: Key{Born: span(1000, 1000).From, Writes: []Write{
				{Span: span(1100, 1101), Accepted: true},
				{Span: span(1300, 1301), Accepted: !tc.refused},
			}}}
			var got, want Verdict
			got.Compare(&Conditions{Faults: tc.faults}, k, tc.read)
			want.Judged[tc.judged] = 1
			require.Equal(t, want.Judged, got.Judged)
			require.Equal(t, tc.broken, len(got.Violations) > 0)
		})
	}
}
