package state

import (
	"hash/crc32"
	"slices"
)

// While a breaker is open, one rebuild goes through each ProbeEvery. With nothing to probe
// for BreakerLapses, it closes.
const (
	ProbeEvery    Millis = 500
	BreakerLapses Millis = 5000
)

const (
	opensAt, successWeight        = 25, 2 // so over two thirds must fail
	countedFor             Millis = 10_000
)

// A Breaker spares a source that is down. When most of an aggregate's rebuilds fail it opens,
// for the whole fleet, and the first success closes it. The zero Breaker has seen no failure.
type Breaker struct {
	Keys   []uint32 `json:"keys"`   // hashes of those that have newly failed, less some for each success
	Failed Time     `json:"failed"` // when the last did
	Opened Time     `json:"opened,omitempty"`
	Error  string   `json:"error"`
}

// Fail counts a key that has failed for the first time in a row, and reports whether that opens
// the breaker. A few bad keys may fail again and again, so each counts once.
func (b *Breaker) Fail(key, cause string, now Time) (opens bool) {
	if now.Sub(b.Failed) > countedFor {
		b.Keys = nil
	}
	hash := crc32.ChecksumIEEE([]byte(key))
	if slices.Contains(b.Keys, hash) {
		return false
	}
	b.Keys = append(b.Keys[:min(len(b.Keys), opensAt-1)], hash)
	b.Failed, b.Error = now, cause
	if len(b.Keys) == opensAt {
		b.Opened = now
	}
	return len(b.Keys) == opensAt
}

// Succeed counts rebuilds that have succeeded.
func (b *Breaker) Succeed(successes int) {
	if cancelled := successWeight * successes; b.Opened == 0 && cancelled < len(b.Keys) {
		b.Keys = b.Keys[cancelled:]
	} else {
		*b = Breaker{}
	}
}
