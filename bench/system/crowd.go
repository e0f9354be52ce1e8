package system

import (
	"context"
	"encoding/json"
	"math/rand/v2"
	"os"
	"strconv"
	"sync"
	"time"

	"github.com/settle/settle/client"
)

// A Crowd is readers who each ask Settle for one fresh value after another.
type Crowd struct {
	Readers, Keys int
	Duration      time.Duration
}

// Reads is what a crowd got.
type Reads struct {
	Elapsed time.Duration
	Waits   []time.Duration // one for each read
}

func read(ctx context.Context, spec Spec) error {
	var (
		c, began = client.New(spec.Dial(0)), time.Now()
		mu       sync.Mutex
		reads    Reads
	)
	err := together(spec.Crowd.Readers, func() error {
		for time.Since(began) < spec.Crowd.Duration {
			asked, key := time.Now(), strconv.Itoa(rand.IntN(spec.Crowd.Keys))
			if _, err := c.Get(ctx, spec.Queues[0], key, client.Fresh()); err != nil {
				return err
			}
			mu.Lock()
			reads.Waits = append(reads.Waits, time.Since(asked))
			mu.Unlock()
		}
		return nil
	})
	if err != nil {
		return err
	}
	reads.Elapsed = time.Since(began)
	return json.NewEncoder(os.Stdout).Encode(reads)
}
