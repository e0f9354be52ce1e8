package queue_test

import (
	"regexp"
	"slices"
	"strconv"
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/store/queue"
	"github.com/settle/settle/internal/testenv"
)

// BenchmarkSteps reports Redis's time in each step's scripts, for one key of a batch.
func BenchmarkSteps(b *testing.B) {
	for _, size := range []int{1, 32} {
		b.Run(strconv.Itoa(size)+"-keys", func(b *testing.B) { benchmarkSteps(b, size) })
	}
}

func benchmarkSteps(b *testing.B, size int) {
	ctx, rdb := b.Context(), testenv.StartRedis(b).Client()
	f := newFixture(ctx, b, rdb, withClock(rdb), atOnce)
	defer f.reader.Close()

	spent, inScripts := map[string]float64{}, regexp.MustCompile(`evalsha:calls=\d+,usec=(\d+)`)
	soFar := func() float64 {
		micros, _ := strconv.ParseFloat(inScripts.FindStringSubmatch(rdb.Info(ctx, "commandstats").Val())[1], 64)
		return micros
	}
	measure := func(step string, do func()) {
		before := soFar()
		do()
		spent[step] += soFar() - before
	}
	keys, names := 0, make([]string, size)
	for b.Loop() {
		for i := range names {
			names[i], keys = strconv.Itoa(keys), keys+1
		}
		for _, step := range []string{"mark", "mark-again"} {
			f.emitMany(names)
			batch := f.read(size)
			measure(step, func() { f.mark(batch) })
		}
		var claimed queue.Claimed
		measure("claim", func() { claimed = f.take(f.queue, f.newClaim(size)) })
		require.Len(b, claimed.Calls, size)
		var endings []queue.Ending
		for _, r := range slices.Concat(claimed.Calls...) {
			result := &queue.Result{Data: []byte("value"), TTL: 24 * time.Hour}
			result.Seal()
			endings = append(endings, queue.Ending{Rebuild: r, Result: result})
		}
		measure("commit", func() {
			_, _, err := f.queue.Send(ctx, endings, queue.Claim{})
			require.NoError(b, err)
		})
	}
	for step, micros := range spent {
		b.ReportMetric(micros/float64(keys), step+"-µs/key")
	}
	b.ReportMetric(0, "ns/op")
}
