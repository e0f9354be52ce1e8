package client_test

import (
	"testing"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/testenv"
)

// BenchmarkHit times a hit and a bare GET in turn, so that both meet the same noise.
func BenchmarkHit(b *testing.B) {
	a := newApp(b, testenv.StartRedis(b).Client())
	a.work()
	a.read("k")
	require.NoError(b, a.rdb.Set(b.Context(), "bare", "0", 0).Err())
	var hit, bare time.Duration
	for b.Loop() {
		began := time.Now()
		_, hitErr := a.Get(b.Context(), board, "k")
		between := time.Now()
		bareErr := a.rdb.Get(b.Context(), "bare").Err()
		hit, bare = hit+between.Sub(began), bare+time.Since(between)
		if hitErr != nil || bareErr != nil {
			b.Fatal(hitErr, bareErr)
		}
	}
	b.ReportMetric(float64(hit.Nanoseconds())/float64(b.N), "ns/op")
	b.ReportMetric(float64(hit)/float64(bare), "hit/GET")
}
