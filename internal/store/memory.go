package store

import (
	"context"
	"fmt"
	"strconv"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/internal/store/script"
)

// Scripts ask INFO how full Redis is. Some services, such as Redis Cloud, allow that command
// only outside a script. There the workers ask, and leave the answer where scripts find it.

// MemoryEvery is how often a worker should call NoteMemory.
const MemoryEvery = 250 * time.Millisecond

var memoryScript = newScript[memoryArgs, script.None]("memory")

type memoryArgs struct {
	Info string `lua:"info"`
	Life Millis `lua:"life,text"`
}

// ScriptsLackInfo reports whether Redis refuses INFO inside a script.
func (s *Store) ScriptsLackInfo(ctx context.Context) (bool, error) {
	const isRefused = "return type(redis.pcall('INFO', 'memory')) == 'string' and 0 or 1"
	return s.rdb.Eval(ctx, isRefused, s.fleet().script()).Bool()
}

// NoteMemory tells the scripts of these aggregates, and the fleet's, how full their servers are.
// With an error it has told those that it could.
func (s *Store) NoteMemory(ctx context.Context, aggregates []string) (lastErr error) {
	all := []keys{s.fleet()}
	for _, aggregate := range aggregates {
		all = append(all, s.keys(aggregate))
	}
	readings := map[redis.UniversalClient]string{}
	for _, k := range all {
		server, err := s.serverOf(ctx, k)
		if _, isRead := readings[server]; err == nil && !isRead {
			readings[server], err = readMemory(ctx, server)
		}
		if err == nil && readings[server] != "" {
			_, err = memoryScript.With(k.script(), memoryArgs{Info: readings[server], Life: ToMillis(8 * MemoryEvery)}).Run(ctx, s.rdb)
		}
		if err != nil {
			lastErr = err
		}
	}
	return lastErr
}

func (s *Store) serverOf(ctx context.Context, k keys) (redis.UniversalClient, error) {
	if shards, ok := s.rdb.(cluster); ok {
		return shards.MasterForKey(ctx, k.absent())
	}
	return s.rdb, nil
}

// readMemory returns the lines that scripts read, or none while the server is too empty for any limit to apply.
func readMemory(ctx context.Context, server redis.UniversalClient) (string, error) {
	info := redis.NewInfoCmd(ctx, "info", "memory")
	if err := server.Process(ctx, info); err != nil {
		return "", err
	}
	limit, _ := strconv.ParseInt(info.Item("Memory", "maxmemory"), 10, 64)
	used, _ := strconv.ParseInt(info.Item("Memory", "used_memory"), 10, 64)
	if limit == 0 || used < limit/4*3 {
		return "", nil
	}
	var lines strings.Builder
	for _, name := range []string{"maxmemory_policy", "maxmemory", "used_memory", "mem_not_counted_for_evict"} {
		fmt.Fprintf(&lines, "\n%s:%s", name, info.Item("Memory", name))
	}
	return lines.String(), nil
}
