package script_test

import (
	"testing"
	"testing/fstest"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/store/script"
	"github.com/settle/settle/internal/testenv"
)

var files = script.Files{fstest.MapFS{
	"main.lua":    {Data: []byte("if ARGV[1] ~= '' then require 'never' end\nreturn {require 'counted', require('counted'), false, {'7'}}")},
	"counted.lua": {Data: []byte("return require('int')(redis.call('INCR', KEYS[1]) + 2^52)")},
	"never.lua":   {Data: []byte("error('it was run')")},
	"broken.lua":  {Data: []byte("return require 'missing'")},
}}

func TestAModuleRunsOnceAndOnlyIfItIsReached(t *testing.T) {
	testenv.OnBoth(t, func(t *testing.T, rdb *redis.Client) {
		main := script.New(files, "main")
		pipe := rdb.Pipeline()
		result := main.Queue(t.Context(), rdb, pipe, []string{"n"}, script.Flag(false))
		_, _ = pipe.Exec(t.Context()) // Redis has yet to see the script
		reply, err := result()
		require.NoError(t, err)
		require.Equal(t, []any{int64(1<<52 + 1), "4503599627370497", false}, []any{reply.Int(), reply.Text(), reply.Bool()})
		list := reply.List()
		require.EqualValues(t, 7, list.Int())
		require.Empty(t, reply.Text(), "past the end")

		_, err = main.Run(t.Context(), rdb, []string{"n"}, script.Flag(true))
		require.ErrorContains(t, err, "it was run")
	})
}

func TestAMissingModuleShowsAsTheProgramStarts(t *testing.T) {
	require.PanicsWithValue(t, "script: no file is called missing.lua", func() { script.New(files, "broken") })
}
