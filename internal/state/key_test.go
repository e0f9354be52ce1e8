package state_test

import (
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/state"
)

const origin state.Time = 1_700_000_000_000

// A key is one record with a clock and a stream of its own. After each transition the record
// is stored and read back, and must hold its invariants.
type key struct {
	state.Record
	t      *testing.T
	policy state.Policy
	now    state.Time
	end    state.Position
	fence  state.Fence
}

func newKey(t *testing.T, policy state.Policy) *key {
	return &key{t: t, policy: policy, now: origin, end: state.Position{Epoch: origin}}
}

func (k *key) do(transition func(*state.Key)) {
	k.t.Helper()
	current := k.At(k.now, &k.policy)
	transition(&current)
	current.Settle(0)
	stored, err := state.Decode(current.Encode())
	require.NoError(k.t, err)
	require.Equal(k.t, current.Record, stored)
	k.Record = stored
	require.Empty(k.t, brokenInvariant(&current), "%+v", current)
}

func brokenInvariant(k *state.Key) string {
	current, starts := k.State()
	isInALane := k.Place.Lane != "" && k.Place.Lane != state.Tidy
	switch {
	case k.Pending.Exists() && k.LastEvent == 0:
		return "a burst has no last event"
	case k.Run.Exists() && k.Place != state.Place{}:
		return "a running key is in a lane"
	case k.Failure.Parked && (!k.Pending.Exists() || k.Failure.Count == 0 || k.Failure.Retry != 0):
		return "a parked key has no burst, was not tried, or has a retry"
	case k.Readers.Waiting != 0 && !k.IsBusy():
		return "readers wait for nothing"
	case k.IsBusy() && current != state.Running && current != state.Parked && !isInALane:
		return "a key that wants a rebuild is in no lane"
	case isInALane && (starts == 0 || k.Place.At < starts):
		return "a lane would give the key out early"
	case k.Value.Expires != 0 && k.Place == state.Place{} && !k.IsBusy():
		return "nothing will tidy an expired value away"
	}
	return ""
}

func (k *key) wait(d state.Millis) { k.now = k.now.Add(d) }

// emit adds an event to the stream. The key has yet to hear it.
func (k *key) emit() state.News {
	k.end.ID = state.ID{Ms: uint64(k.now), Seq: k.end.ID.Seq + 1}
	return state.News{Low: k.end, High: k.end, Events: 1, InOrder: true}
}

func (k *key) hear(news state.News) {
	k.t.Helper()
	k.do(func(s *state.Key) { s.Hear(news) })
}

func (k *key) event() { k.t.Helper(); k.hear(k.emit()) }

func (k *key) read() (isComing bool) {
	k.t.Helper()
	k.do(func(s *state.Key) { isComing = s.Await(state.Position{}) })
	return isComing
}

// start waits until the key is due, and claims it.
func (k *key) start() {
	k.t.Helper()
	require.NotContains(k.t, []state.Lane{"", state.Tidy}, k.Place.Lane, "no rebuild is wanted")
	k.now = max(k.now, k.Place.At)
	k.fence = max(k.fence+1, state.Fence(k.now)*1000)
	k.do(func(s *state.Key) { s.Start(state.Claim{Fence: k.fence, Claimed: k.end, Token: "worker"}) })
}

func (k *key) succeed(digest string) (isChanged bool) {
	k.t.Helper()
	k.do(func(s *state.Key) { isChanged = s.Succeed(state.Result{Digest: digest, TTL: k.policy.TTL}) })
	return isChanged
}

func (k *key) fail(fault state.Fault) {
	k.t.Helper()
	k.do(func(s *state.Key) { s.Fail(fault) })
}

// built returns a key that has a fresh value.
func built(t *testing.T, policy state.Policy) *key {
	t.Helper()
	k := newKey(t, policy)
	k.read()
	k.start()
	k.succeed("first")
	return k
}

// expect takes how long it is until the next rebuild may start, if one is wanted.
func (k *key) expect(want state.State, startsIn ...state.Millis) {
	k.t.Helper()
	current := k.At(k.now, &k.policy)
	got, starts := current.State()
	require.Equal(k.t, want, got)
	for _, d := range startsIn {
		require.Equal(k.t, d, starts.Sub(k.now))
	}
}

func (k *key) isStale() bool { return k.OwedSince() != 0 }
