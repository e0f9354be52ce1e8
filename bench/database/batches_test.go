package database

import (
	"context"
	"database/sql"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/url"
	"slices"
	"strconv"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"github.com/hibiken/asynq"
	"github.com/jackc/pgx/v5"
	"github.com/jackc/pgx/v5/pgxpool"
	"github.com/redis/go-redis/v9"
	"github.com/riverqueue/river"
	"github.com/riverqueue/river/riverdriver/riverpgxv5"
	"github.com/stretchr/testify/require"
	"golang.org/x/sync/errgroup"

	"github.com/settle/settle/bench/system"
	"github.com/settle/settle/client"
	"github.com/settle/settle/event"
	"github.com/settle/settle/handlers"
	sqldb "github.com/settle/settle/internal/database"
	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/worker"
)

const batchKeys, connections, distance = 20_000, 8, 3 * time.Millisecond

// farAway returns a URL of the database through a link that delays each request.
func farAway(b *testing.B, db *testenv.Database) string {
	direct, err := url.Parse(db.URL)
	require.NoError(b, err)
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	require.NoError(b, err)
	b.Cleanup(func() { _ = listener.Close() })
	go func() {
		for near, err := listener.Accept(); err == nil; near, err = listener.Accept() {
			if far, err := net.Dial("tcp", direct.Host); err == nil {
				go func() { _, _ = io.Copy(near, far); _ = near.Close() }()
				go func() { _, _ = io.Copy(delayed{far}, near); _ = far.Close() }()
			}
		}
	}()
	return strings.Replace(db.URL, direct.Host, listener.Addr().String(), 1)
}

type delayed struct{ io.Writer }

func (d delayed) Write(p []byte) (int, error) {
	time.Sleep(distance)
	return d.Writer.Write(p)
}

// A race is one system's run through all keys, from its first event to its last stored value.
type race struct {
	*testing.B
	rdb     *redis.Client
	query   handlers.Handler // what every system runs
	queries atomic.Int64
	left    atomic.Int64
	done    chan struct{}
}

func (r *race) stored(keys int) {
	if r.left.Add(-int64(keys)) == 0 {
		close(r.done)
	}
}

// rebuild is a peer's job: the query, and a SET for each key.
func (r *race) rebuild(ctx context.Context, keys ...string) error {
	reqs := make([]handlers.Request, len(keys))
	for i, key := range keys {
		reqs[i].Key = key
	}
	pipe := r.rdb.Pipeline()
	if batch, isBatch := r.query.(*handlers.Batch); isBatch {
		answers, err := batch.Run(ctx, reqs)
		if err != nil {
			return err
		}
		for key, answer := range answers {
			pipe.Set(ctx, "value:"+key, answer.Result.Data, 0)
		}
	} else {
		result, err := r.query.Rebuild(ctx, reqs[0])
		if err != nil {
			return err
		}
		pipe.Set(ctx, "value:"+keys[0], result.Data, 0)
	}
	_, err := pipe.Exec(ctx)
	r.stored(len(keys))
	return err
}

// An entrant starts its worker, and returns how to send it keys.
type entrant func(ctx context.Context, r *race) (send func(keys []string) error)

func settle(policies ...worker.Policy) entrant {
	return func(ctx context.Context, r *race) func([]string) error {
		w, err := worker.New(r.rdb, worker.Options{Hooks: worker.Hooks{Rebuild: func(report worker.Report) {
			if report.Outcome == worker.Stored {
				r.stored(1)
			}
		}}})
		require.NoError(r, err)
		require.NoError(r, w.Register("a", r.query, policies...))
		go func() { _ = w.Run(ctx) }()
		testenv.Until(r, "the worker is ready", func() bool { return w.Ready() == nil })
		c := client.New(r.rdb)
		return func(keys []string) error {
			invs := make([]event.Invalidation, len(keys))
			for i, key := range keys {
				invs[i] = event.Invalidation{Aggregate: "a", Key: key}
			}
			_, err := c.Emit(ctx, invs...)
			return err
		}
	}
}

func asynqWith(options ...asynq.Option) entrant {
	return func(ctx context.Context, r *race) func([]string) error {
		server := asynq.NewServerFromRedisClient(r.rdb, asynq.Config{
			Concurrency: system.Concurrency, TaskCheckInterval: 10 * time.Millisecond, LogLevel: asynq.FatalLevel, GroupMaxSize: 500, GroupGracePeriod: time.Second,
			GroupAggregator: asynq.GroupAggregatorFunc(func(_ string, tasks []*asynq.Task) *asynq.Task {
				var keys []byte
				for _, task := range tasks {
					keys = append(append(keys, task.Payload()...), ' ')
				}
				return asynq.NewTask("rebuild", keys)
			}),
		})
		require.NoError(r, server.Start(asynq.HandlerFunc(func(ctx context.Context, task *asynq.Task) error {
			return r.rebuild(ctx, strings.Fields(string(task.Payload()))...)
		})))
		context.AfterFunc(ctx, server.Shutdown)
		c := asynq.NewClientFromRedisClient(r.rdb)
		return func(keys []string) error {
			var senders errgroup.Group
			senders.SetLimit(32)
			for _, key := range keys {
				senders.Go(func() error {
					_, err := c.EnqueueContext(ctx, asynq.NewTask("rebuild", []byte(key)), append(slices.Clip(options), asynq.TaskID(key))...)
					return err
				})
			}
			return senders.Wait()
		}
	}
}

type job struct{ Key string }

func (job) Kind() string { return "rebuild" }

// riverQueue keeps its jobs in a database that is not far away.
func riverQueue(ctx context.Context, r *race) func([]string) error {
	url := testenv.Postgres(r).URL
	require.NoError(r, system.River.Migrate(ctx, url))
	pool, err := pgxpool.New(ctx, url)
	require.NoError(r, err)
	config := &river.Config{
		Workers: river.NewWorkers(), Queues: map[string]river.QueueConfig{river.QueueDefault: {MaxWorkers: system.Concurrency}},
		FetchCooldown: river.FetchCooldownMin, FetchPollInterval: 10 * time.Millisecond, Logger: slog.New(slog.DiscardHandler),
	}
	river.AddWorker(config.Workers, river.WorkFunc(func(ctx context.Context, j *river.Job[job]) error { return r.rebuild(ctx, j.Args.Key) }))
	c, err := river.NewClient[pgx.Tx](riverpgxv5.New(pool), config)
	require.NoError(r, err)
	require.NoError(r, c.Start(ctx))
	return func(keys []string) error {
		jobs := make([]river.InsertManyParams, len(keys))
		for i, key := range keys {
			jobs[i].Args = job{key}
		}
		_, err := c.InsertMany(ctx, jobs)
		return err
	}
}

// run returns keys a second.
func (r *race) run(enter entrant) float64 {
	ctx, stop := context.WithCancel(r.Context())
	defer stop()
	r.done = make(chan struct{})
	r.left.Store(batchKeys)
	keys := make([]string, batchKeys)
	for i := range keys {
		keys[i] = strconv.Itoa(i + 1)
	}
	send, began := enter(ctx, r), time.Now()
	for some := range slices.Chunk(keys, 1000) {
		require.NoError(r, send(some))
	}
	<-r.done
	return batchKeys / time.Since(began).Seconds()
}

// BenchmarkBatches gives no system a debounce, but for the second that asynq's groups insist on.
func BenchmarkBatches(b *testing.B) {
	db := testenv.Postgres(b)
	db.MustExec("create table sales as select i / 5 as shop, i as cents from generate_series(5, 100004) i; create index on sales (shop); analyze")
	far, err := sqldb.OpenPrimary(farAway(b, db), connections)
	require.NoError(b, err)
	enter := func(name string, size int, e entrant) contender {
		return contender{name, func() float64 {
			r := &race{B: b, rdb: system.Dial(testenv.StartRedis(b).Addr, 0)}
			query := handlers.Query{Text: "select shop, sum(cents) from sales where shop = $1 group by 1", Args: []string{"{key}"}}
			if size > 1 {
				query = handlers.Query{Text: "select shop, sum(cents) from sales where shop = any($1) group by 1", Args: []string{"{keys}"}, Batch: handlers.SQLBatch{Size: size, Key: "shop"}}
			}
			query.Connect = func(ctx context.Context) (*sql.Conn, error) {
				r.queries.Add(1)
				return far.Conn(ctx)
			}
			r.query, err = handlers.SQL(far.DB, query)
			require.NoError(b, err)
			defer func() { fmt.Printf("%s: %d queries\n", name, r.queries.Load()) }()
			return r.run(e)
		}}
	}
	compare(b, "keys/s",
		enter("Settle, singly", 1, settle(worker.Debounce(0))), enter("Settle, in batches", 500, settle(worker.Debounce(0))),
		enter("asynq", 1, asynqWith()), enter("asynq groups", 500, asynqWith(asynq.Group("a"))), enter("River", 1, riverQueue))
}

func BenchmarkTags(b *testing.B) {
	enter := func(name string, policies ...worker.Policy) contender {
		return contender{name, func() float64 {
			s := &site{B: b, redis: testenv.StartRedis(b)}
			before := s.redisFigure("Memory", "used_memory")
			r := &race{B: b, rdb: s.redis.Client(), query: handlers.JSON(func(context.Context, handlers.Request) (int, error) { return 1, nil })}
			rate := r.run(settle(append(policies, worker.Debounce(0))...))
			require.NoError(b, r.rdb.Del(b.Context(), "settle:{a}:events", "settle:{a}:rebuilt").Err())
			fmt.Printf("%s: %.0f bytes of Redis a key\n", name, (s.redisFigure("Memory", "used_memory")-before)/batchKeys)
			return rate
		}}
	}
	compare(b, "keys/s", enter("no tags"), enter("five tags a key", worker.Tags("user:{key}", "team:{key}", "order:{key}", "plan:free", "region:eu")))
}
