package state_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/state"
)

func TestAValueIsAsOfItsOldestPathOrItsOwnClaim(t *testing.T) {
	feed := state.Doubt{AsOf: 100, Cause: state.Gap}
	source := func(asOf state.Time, d state.Doubt) state.Doubt {
		d.AsOf, d.Cause = asOf, state.Upstream
		return d
	}
	for name, tc := range map[string]struct {
		doubts        []state.Doubt
		claimed, want state.Time
		cause         state.Cause
	}{
		"the oldest feed":              {[]state.Doubt{{AsOf: 300, Cause: state.Behind}, feed}, 50, 100, state.Gap},
		"a later claim":                {[]state.Doubt{{AsOf: 300, Cause: state.Behind}, feed}, 400, 400, state.Gap},
		"no claim helps a dependent":   {[]state.Doubt{feed, source(200, state.Doubt{})}, 400, 200, state.Upstream},
		"a source's stale key":         {[]state.Doubt{feed, source(20, state.Doubt{Keys: []string{"org/7"}})}, 400, 20, state.Upstream},
		"its prefix":                   {[]state.Doubt{feed, source(20, state.Doubt{Prefixes: []string{"org/"}})}, 400, 20, state.Upstream},
		"its tag":                      {[]state.Doubt{feed, source(20, state.Doubt{Tags: []string{"user:1"}})}, 400, 20, state.Upstream},
		"others' keys, and their tags": {[]state.Doubt{feed, source(20, state.Doubt{Keys: []string{"org/"}, Prefixes: []string{"org/70"}, Tags: []string{"user"}})}, 50, 100, state.Gap},
	} {
		t.Run(name, func(t *testing.T) {
			asOf, doubt := state.NewProof(tc.doubts).AsOf("org/7", []string{"user:1"}, tc.claimed)
			require.Equal(t, tc.want, asOf)
			require.Equal(t, tc.cause, doubt.Cause)
		})
	}
}
