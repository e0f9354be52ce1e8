package pgtree_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/capture/follow/pgtree"
)

const tree = `{QUERY :distinct false :limit <> :alias a\ \(b :name :odd :args ({VAR :varno 1} {CONST :constvalue 6 [ 24 0 0 0 104 105 ]})}`

func TestATreeIsRead(t *testing.T) {
	query := pgtree.Parse(tree, func(err error) { t.Error(err) })
	require.Equal(t, "QUERY", query.Kind())
	require.False(t, query.Is("distinct"))
	require.True(t, query.Has("limit"))
	require.Nil(t, query.Field("limit"))
	require.Equal(t, "a (b", query.Word("alias"))
	require.Equal(t, ":odd", query.Word("name"))
	require.EqualValues(t, 1, query.List("args")[0].Int("varno"))
	require.Equal(t, "hi", query.List("args")[1].Text())
}

func TestWhatIsNotUnderstoodIsNeverAZero(t *testing.T) {
	for name, read := range map[string]func(fail func(error)){
		"cut short":       func(fail func(error)) { pgtree.Parse(tree[:len(tree)-2], fail) },
		"more at its end": func(fail func(error)) { pgtree.Parse(tree+"}", fail) },
		"a missing field": func(fail func(error)) { pgtree.Parse(tree, fail).Int("jointype") },
		"not a number":    func(fail func(error)) { pgtree.Parse(tree, fail).Int("distinct") },
		"not a boolean":   func(fail func(error)) { pgtree.Parse(tree, fail).Is("alias") },
	} {
		var fault error
		read(func(err error) { fault = err })
		require.Error(t, fault, name)
	}
}
