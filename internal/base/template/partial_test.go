package template_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/template"
)

func TestAPrefixReachesNoMoreDependentsThanItMust(t *testing.T) {
	pattern, err := template.ParsePattern(`(?P<org>\w+)/(?P<id>\d+)`)
	require.NoError(t, err)
	for _, c := range []struct {
		prefix string
		target event.Target
		want   event.Invalidation
	}{
		{"acme/", event.Target{Key: "{org}"}, event.Invalidation{Key: "acme"}},
		{"ac", event.Target{Key: "{org}"}, event.Invalidation{Prefix: "ac"}},
		{"acme/", event.Target{Key: "of/{key}"}, event.Invalidation{Prefix: "of/acme/"}},
		{"acme/1", event.Target{Key: "{id}/{org}"}, event.Invalidation{Prefix: "1"}},
		{"acme/", event.Target{Prefix: "{org}:"}, event.Invalidation{Prefix: "acme:"}},
		{"acme", event.Target{Key: "{id}"}, event.Invalidation{All: true}},
		{"", event.Target{Key: "total"}, event.Invalidation{Key: "total"}},
		{"", event.Target{}, event.Invalidation{}},
		{"acme/", event.Target{All: true}, event.Invalidation{All: true}},
	} {
		c.target.Aggregate, c.want.Aggregate = "dependent", "dependent"
		target, err := template.ParseTarget(c.target)
		require.NoError(t, err)
		require.Equal(t, c.want, target.Cover(pattern.FromPrefix(c.prefix)), "%+v", c)
	}
	require.Nil(t, pattern.FromPrefix("acme/x"), "no key begins so")
}

// Every key of up to six characters, against what the regexp package makes of it.
func TestWhatAPrefixSettlesHoldsForEveryKey(t *testing.T) {
	keys := []string{""}
	for i := 0; len([]rune(keys[i])) < 6; i++ {
		keys = append(keys, keys[i]+"a", keys[i]+"é", keys[i]+"/")
	}
	for _, expr := range []string{
		`(?P<x>[^/]+)/(?P<y>.*)`, `(?P<x>.*)/(?P<y>.*)`, `(?P<x>.*?)/(?P<y>.*)`, `(?:(?P<x>[aé]+)/)*(?P<y>a?)`, `(?P<x>a)?(?P<y>a*é)`,
		`(?P<x>a+)/|é(?P<x>.+)`, `^(?P<x>a*)\b(?P<y>.*)$`, `(?P<x>a|aé)(?P<y>é/|/é)?`, `(?P<key>.{2})(?P<y>.{1,3})`, `(?i)(?P<x>É+)(?P<y>A*)*`,
	} {
		pattern, err := template.ParsePattern(expr)
		require.NoError(t, err)
		for _, key := range keys {
			if pattern.Check(key) != nil {
				continue
			}
			fill := template.FromKey(key, pattern.Groups(key))
			for end := range key + "." {
				known := pattern.FromPrefix(key[:end])
				require.NotNil(t, known, "%s: %q begins %q", expr, key[:end], key)
				for name, k := range known {
					text, _ := fill(name)
					require.True(t, strings.HasPrefix(text, k.Start) && (!k.Whole || text == k.Start), "%s: {%s} of %q is %q, but %q said %+v", expr, name, key, text, key[:end], k)
				}
			}
		}
	}
}
