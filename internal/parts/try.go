package parts

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/settle/settle/config"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/worker"
)

// Try runs an aggregate's handler once, as a worker would, and needs no Redis.
func Try(ctx context.Context, file *config.File, a config.Aggregate, key string) (result handlers.Result, took time.Duration, err error) {
	pattern, err := template.ParsePattern(patternOf(a))
	if err = cmp.Or(err, pattern.Check(key)); err != nil {
		return result, 0, err
	}
	d, err := Open(file)
	if err != nil {
		return result, 0, err
	}
	defer d.Close()
	handler, err := d.Handler(a)
	if err != nil {
		return result, 0, err
	}

	ctx, cancel := context.WithTimeout(ctx, cmp.Or(a.Policy.Timeout, worker.DefaultTimeout))
	defer cancel()
	if a.SQL != nil { // so that the time is the query's, not the connection's
		if err := d.sources[a.SQL.Database].PingContext(ctx); err != nil {
			return result, 0, fmt.Errorf("databases.%s: %w", a.SQL.Database, err)
		}
	}
	began := time.Now()
	result, err = handler.Rebuild(ctx, handlers.Request{
		Aggregate: a.Name, Key: key, Groups: pattern.Groups(key), Fence: began.UnixMicro(), Reason: "try", Attempt: 1,
		MaxSize: cmp.Or(a.Policy.MaxSize, worker.DefaultMaxSize),
	})
	return result, time.Since(began), err
}
