package cache_test

import (
	"bytes"
	"context"
	"fmt"
	"os"
	"os/exec"
	"strconv"
	"strings"
	"sync"
	"testing"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/settle/settle/client/cache"
	"github.com/settle/settle/internal/testenv"
)

const (
	readerEnv      = "SETTLE_TEST_CACHE_READER" // the address of Redis
	processes      = 3
	readersPerNode = 100
)

func TestMain(m *testing.M) {
	if addr := os.Getenv(readerEnv); addr != "" {
		readColdKey(addr)
		return
	}
	m.Run()
}

// readColdKey is one process of the fleet. It prints what each of its readers got.
// Its loader signs the list "loads", and returns its process ID once "gate" has an item.
func readColdKey(addr string) {
	ctx, cancel := context.WithTimeout(context.Background(), testenv.Patience)
	defer cancel()
	rdb := redis.NewClient(&redis.Options{Addr: addr, ReadTimeout: testenv.Patience})
	c, pid := open(rdb, time.Hour, cache.Lease(3*time.Second), cache.RequireRedis()), strconv.Itoa(os.Getpid())
	var readers sync.WaitGroup
	for range readersPerNode {
		readers.Go(func() {
			rdb.Incr(ctx, "readers")
			value, err := c.Fetch(ctx, key, func(ctx context.Context, _ string) (string, error) {
				rdb.RPush(ctx, "loads", pid)
				return pid, rdb.BLMove(ctx, "gate", "gate", "LEFT", "LEFT", testenv.Patience).Err()
			})
			fmt.Println(value, err)
		})
	}
	readers.Wait()
}

type fleet struct {
	*testing.T
	rdb     *redis.Client
	members map[string]*exec.Cmd // by process ID
}

// startFleet returns when one process is loading, and the others wait for it.
func startFleet(t *testing.T) *fleet {
	t.Parallel()
	server := testenv.StartRedis(t)
	f := &fleet{t, server.Client(), map[string]*exec.Cmd{}}
	self, err := os.Executable()
	require.NoError(t, err)
	for range processes {
		cmd := exec.CommandContext(t.Context(), self)
		cmd.Env, cmd.Stdout, cmd.Stderr = append(os.Environ(), readerEnv+"="+server.Addr), new(bytes.Buffer), os.Stderr
		require.NoError(t, cmd.Start())
		t.Cleanup(func() { _ = cmd.Wait() })
		f.members[strconv.Itoa(cmd.Process.Pid)] = cmd
	}
	testenv.Until(t, "every process loads or waits", func() bool {
		loading, waiting := len(f.loads()), 0
		for _, channel := range f.rdb.PubSubChannels(t.Context(), "*").Val() {
			waiting += int(f.rdb.PubSubNumSub(t.Context(), channel).Val()[channel])
		}
		readers, _ := f.rdb.Get(t.Context(), "readers").Int()
		return readers == processes*readersPerNode && loading > 0 && loading+waiting >= processes
	})
	return f
}

func (f *fleet) loads() []string { return f.rdb.LRange(f.Context(), "loads", 0, -1).Val() }

// finish lets the loader return, and requires that there were so many loads, and
// that every reader got the result of the last.
func (f *fleet) finish(want int) {
	require.NoError(f, f.rdb.RPush(f.Context(), "gate", "open").Err())
	for _, cmd := range f.members {
		require.NoError(f, cmd.Wait())
	}
	loads := f.loads()
	require.Len(f, loads, want)
	for _, cmd := range f.members {
		assert.Equal(f, strings.Repeat(loads[want-1]+" <nil>\n", readersPerNode), fmt.Sprint(cmd.Stdout))
	}
}

func TestThreeHundredReadersInThreeProcessesCauseOneLoad(t *testing.T) {
	startFleet(t).finish(1)
}

func TestWhenTheOwnerIsKilledAnotherServesTheRest(t *testing.T) {
	f := startFleet(t)
	owner := f.loads()[0]
	require.NoError(t, f.members[owner].Process.Kill())
	require.Error(t, f.members[owner].Wait())
	delete(f.members, owner)
	f.finish(2)
}
