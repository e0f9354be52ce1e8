package state_test

import (
	"math/rand/v2"
	"strconv"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/state"
)

func pick[T any](r *rand.Rand, choices ...T) T { return choices[r.IntN(len(choices))] }

// A history is a key to which things happen at random. It knows by itself which events the value reflects.
type history struct {
	*key
	*rand.Rand
	emitted []state.News
	heard   int // how many of those the key has been told of
	owed    int // and how many it must come to reflect
	running int // how many there were when the rebuild started
	stored  int // and when the value's did
}

func newHistory(t *testing.T, seed uint64) *history {
	r := rand.New(rand.NewPCG(seed, 0))
	policy := state.Policy{
		Debounce: pick[state.Millis](r, 0, 100), MaxWait: pick[state.Millis](r, 100, 1000), Leading: r.IntN(3) == 0,
		Cooldown: pick[state.Millis](r, 0, 0, 300), TTL: pick[state.Millis](r, 0, 2000), Refresh: pick[state.Millis](r, 0, 0, 700),
		Lazy: r.IntN(3) == 0, MaxAttempts: pick(r, 0, 0, 2),
	}
	return &history{key: newKey(t, policy), Rand: r}
}

func (h *history) step() {
	isWaiting := h.Place.Lane != "" && h.Place.Lane != state.Tidy
	switch h.IntN(10) {
	case 0, 1:
		news := h.emit()
		news.Now, news.Bulk = h.IntN(5) == 0, h.IntN(5) == 0
		h.emitted = append(h.emitted, news)
	case 2, 3:
		h.mark()
	case 4:
		h.wait(pick[state.Millis](h.Rand, 1, 30, 150, 900, 3000))
		h.do(func(*state.Key) {})
	case 5:
		h.do(pick(h.Rand, (*state.Key).Prolong, (*state.Key).Warm, (*state.Key).Ask, func(k *state.Key) { k.Await(state.Position{}) }))
	case 6, 7:
		if isWaiting {
			h.start()
			h.running = len(h.emitted)
		}
	default:
		if h.Run.Exists() {
			h.endRun()
		}
	}
}

// mark tells the key of some events that it has yet to hear, and then of the same again.
func (h *history) mark() {
	if h.heard == len(h.emitted) {
		return
	}
	batch := h.emitted[h.heard : h.heard+1+h.IntN(len(h.emitted)-h.heard)]
	news := batch[len(batch)-1]
	news.Low, news.Events, h.heard = batch[0].Low, len(batch), h.heard+len(batch)
	h.do(func(k *state.Key) {
		if k.Hear(news) {
			h.owed = h.heard
		}
	})
	once := h.Record
	h.hear(news)
	require.Equal(h.t, once, h.Record, "to hear events again has changed the record")
}

func (h *history) endRun() {
	switch h.IntN(7) {
	case 0:
		h.fail(state.Fault{Error: "down", Permanent: h.IntN(3) == 0, Jitter: h.Float64()})
	case 1:
		h.do((*state.Key).HandBack)
	case 2:
		h.do((*state.Key).PutBack)
	case 3:
		h.do(func(k *state.Key) { k.LoseWorker(0) })
	default:
		h.succeed(strconv.Itoa(h.running))
		h.stored = h.running
	}
}

func TestPromisesHoldForTransitionsInAnyOrder(t *testing.T) {
	for seed := range uint64(200) {
		t.Run(strconv.FormatUint(seed, 10), func(t *testing.T) {
			h := newHistory(t, seed)
			for range 150 {
				version := h.Value.Version
				h.step()
				if h.owed > h.stored {
					require.True(t, h.isStale(), "a change is lost: %+v", h.Record)
				} else if h.Value.Exists() && h.heard <= h.stored {
					require.False(t, h.isStale(), "a rebuild is owed for nothing: %+v", h.Record)
				}
				if h.Value.Exists() {
					require.GreaterOrEqual(t, h.Value.Version, version)
				}
				current := h.At(h.now, &h.policy)
				if got, starts := current.State(); got == state.Debouncing && h.Failure.Count == 0 {
					require.LessOrEqual(t, starts.Sub(h.OwedSince()), h.policy.MaxWait)
				}
			}
		})
	}
}

func TestPositionsSortAsTheirTextsDo(t *testing.T) {
	r := rand.New(rand.NewPCG(1, 0))
	position := func() state.Position {
		half := func() uint64 { return r.Uint64() >> r.IntN(65) }
		return state.Position{Epoch: pick(r, 1, origin), ID: state.ID{Ms: pick(r, half(), 7), Seq: half()}}
	}
	for range 2000 {
		a, b := position(), position()
		require.Equal(t, a, state.ParsePosition(a.String()))
		require.Equal(t, a.Before(b), a.String() < b.String(), "%v, %v", a, b)
	}
}

func TestRecordThatIsCutShortOrForeignIsDamaged(t *testing.T) {
	k := built(t, debounced)
	k.event()
	stored := k.Encode()
	damaged := []string{stored + "x", `{"json":true}`}
	for length := 1; length < len(stored); length++ {
		damaged = append(damaged, stored[:length])
	}
	for _, text := range damaged {
		_, err := state.Decode(text)
		require.ErrorIs(t, err, state.ErrDamaged, "%q", text)
	}
}
