package script_test

import (
	"testing"
	"testing/fstest"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/store/script"
	"github.com/settle/settle/internal/testenv"
)

func filesOf(sources map[string]string) script.Files {
	files := fstest.MapFS{}
	for name, source := range sources {
		files[name+".lua"] = &fstest.MapFile{Data: []byte(source)}
	}
	return script.Files{files}
}

type message struct {
	Text   string   `lua:"text"`
	Fence  int64    `lua:"fence,text"`
	Set    bool     `lua:"set"`
	Unset  bool     `lua:"unset"`
	Items  []item   `lua:"items"`
	Absent *int     `lua:"absent,optional"`
	Words  []string `lua:"words"`
}

type item struct {
	Count int    `lua:"count,optional"`
	Name  string `lua:"name"`
}

func TestArgumentsComeBackWhole(t *testing.T) {
	echo := script.New[message, message](filesOf(map[string]string{"echo": `return require('reply')(require 'args')`}), "echo")
	sent := message{Text: "\x00\xff", Fence: 1<<62 + 1, Set: true, Items: []item{{0, "none"}, {7, ""}}, Words: []string{"", "last"}}

	testenv.OnBoth(t, func(t *testing.T, rdb *redis.Client) {
		// In a pipeline first, where Redis does not know the script yet.
		call, pipe := echo.With(nil, sent), rdb.Pipeline()
		call.Queue(t.Context(), pipe)
		require.NoError(t, script.Exec(t.Context(), pipe))
		got, err := call.Run(t.Context(), rdb)
		require.NoError(t, err)
		require.Equal(t, sent, got)
	})
}

func TestAModuleRunsOnceAndOnlyWhenRequired(t *testing.T) {
	counting := script.New[script.None, script.None](filesOf(map[string]string{
		"main":   `require 'left'; require 'shared'; if false then require 'unused' end; return true`,
		"left":   `require 'shared'; return {}`,
		"shared": `redis.call('INCR', KEYS[1]); return {}`,
		"unused": `error('it ran')`,
	}), "main")
	testenv.OnBoth(t, func(t *testing.T, rdb *redis.Client) {
		_, err := counting.With([]string{"runs"}, script.None{}).Run(t.Context(), rdb)
		require.NoError(t, err)
		require.Equal(t, "1", rdb.Get(t.Context(), "runs").Val())
	})
}

func TestAMissingModuleStopsTheProgramAtItsStart(t *testing.T) {
	require.PanicsWithValue(t, "script: no file is called gone.lua", func() {
		script.New[script.None, script.None](filesOf(map[string]string{"main": `require 'gone'`}), "main")
	})
}
