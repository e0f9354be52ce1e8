package parts

import (
	"cmp"
	"context"
	"fmt"
	"time"

	"github.com/settle/settle/config"
	"github.com/settle/settle/handlers"
	"github.com/settle/settle/internal/base/template"
	"github.com/settle/settle/internal/capture/reads"
	"github.com/settle/settle/worker"
)

// A Trial is one run of a handler.
type Trial struct {
	handlers.Result
	Took  time.Duration
	Forms []reads.Explanation // of followed code's statements
}

// Try runs an aggregate's handler once, as a worker would, and needs no Redis.
func Try(ctx context.Context, file *config.File, a config.Aggregate, key string) (trial Trial, err error) {
	if a.IsInGo() {
		return trial, fmt.Errorf("the handler of %s is in a Go program, which alone can run it", a.Name)
	}
	pattern, err := template.ParsePattern(patternOf(a))
	if err = cmp.Or(err, pattern.Check(key)); err != nil {
		return trial, err
	}
	d, err := Open(file)
	if err != nil {
		return trial, err
	}
	defer d.Close()
	handler, err := d.Handler(a)
	if err != nil {
		return trial, err
	}

	ctx, cancel := context.WithTimeout(ctx, cmp.Or(a.Policy.Timeout, worker.DefaultTimeout))
	defer cancel()
	if a.SQL != nil { // so that the time is the query's, not the connection's
		if err := d.sources[a.SQL.Database].PingContext(ctx); err != nil {
			return trial, fmt.Errorf("databases.%s: %w", a.SQL.Database, err)
		}
	}
	began := time.Now()
	req := handlers.Request{
		Aggregate: a.Name, Key: key, Groups: pattern.Groups(key), Fence: began.UnixMicro(), Reason: "try", Attempt: 1,
		MaxSize: cmp.Or(a.Policy.MaxSize, worker.DefaultMaxSize),
	}
	var reported []reads.Read
	if a.Code == nil {
		trial.Result, err = handler.Rebuild(ctx, req)
	} else {
		trial.Result, reported, err = Endpoint(handler)(ctx, req)
	}
	trial.Took = time.Since(began)
	if err == nil && a.Code != nil {
		trial.Forms, err = d.explain(ctx, file, a, reported)
	}
	return trial, err
}
