package fault

import (
	"context"
	"fmt"
	"math/rand/v2"
	"net/url"
	"slices"
	"sync"
	"time"

	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/test/fault/history"
)

const (
	beat = 100 * time.Millisecond

	// eventRate is the storm's average over the run, quiet spells included.
	eventRate  = 3200
	stormKeys  = 4
	stormLasts = 5 // rounds
	// keyMark is in the name of every key, so that leftovers can be found in Redis.
	keyMark = "subject-"
)

// boardWatchers each follow the whole of that aggregate.
var boardWatchers = []string{"board-1", "board-2"}

// An actor plays one script, on keys of its own.
type actor struct {
	*fleet
	ctx   context.Context
	going context.Context // ends with the round's traffic
	rng   *rand.Rand
	id    string
	round int
}

func (a *actor) subject(aggregate, suffix string, takes time.Duration) *subject {
	// It stays for one more round, in which a late commit would show.
	s := &subject{Key: history.Key{Aggregate: aggregate, Name: keyMark + a.id + suffix}, takes: takes, retires: a.round + 1}
	if aggregate == board {
		s.Watchers = boardWatchers
	}
	return a.add(s)
}

func (a *actor) anyWorker() int { return a.rng.IntN(workers) }
func (a *actor) anyRoute() int  { return min(a.rng.IntN(2*workers), direct) }

type script struct {
	name  string
	every int // beats between two starts
	play  func(*actor)
}

var scripts = []script{
	{"once", 1, once},
	{"burst", 2, burst},
	{"chase", 2, chase},
	{"receipt", 4, readOwnWrites},
	{"steady", 8, changeLittle},
	{"crowd", 8, crowd},
	{"prefix", 16, changeMany},
	{"slow", 64, outlastLease},
}

func once(a *actor) { a.write(a.ctx, a.anyRoute(), 1, a.subject(board, "", 0)) }

func burst(a *actor) {
	s := a.subject(board, "", 0)
	for range 3 {
		a.write(a.ctx, a.anyRoute(), 1+a.rng.IntN(5), s)
		pause(a.ctx, debounce/8)
	}
}

// chase makes its last change while the key is being rebuilt.
func chase(a *actor) {
	s := a.subject(board, "", 80*time.Millisecond)
	a.write(a.ctx, a.anyRoute(), 1, s)
	select {
	case <-s.started:
		a.write(a.ctx, a.anyRoute(), 1+a.rng.IntN(5), s)
	case <-time.After(lease):
	}
}

// readOwnWrites makes its second change around the start of the first one's
// rebuild, and its third when there is an old value to be tempted by.
func readOwnWrites(a *actor) {
	s := a.subject(board, "", 20*time.Millisecond)
	a.write(a.ctx, a.anyRoute(), 1, s)
	pause(a.ctx, debounce-10*time.Millisecond+time.Duration(a.rng.Int64N(int64(40*time.Millisecond))))
	for range 2 {
		receipt := a.write(a.ctx, a.anyRoute(), 1, s)
		if receipt == nil || !a.read(a.ctx, a.anyWorker(), s, receipt) {
			return
		}
	}
}

func changeLittle(a *actor) {
	s := a.subject(steady, "", 0)
	for range 3 {
		receipt := a.write(a.ctx, a.anyRoute(), 1, s)
		if receipt == nil || !a.read(a.ctx, a.anyWorker(), s, receipt) {
			return
		}
	}
}

// crowd has many readers miss one key on every worker at once.
func crowd(a *actor) {
	s := a.subject(board, "", 30*time.Millisecond)
	var readers sync.WaitGroup
	for i := range 4 * workers {
		readers.Go(func() { a.read(a.ctx, i%workers, s, nil) })
	}
	readers.Wait()
}

func changeMany(a *actor) {
	group := []*subject{a.subject(board, ".a", 0), a.subject(board, ".b", 0)}
	for _, s := range group {
		if !a.read(a.ctx, a.anyWorker(), s, nil) {
			return
		}
	}
	a.writePrefix(a.ctx, a.anyRoute(), keyMark+a.id+".", group...)
}

func outlastLease(a *actor) { a.write(a.ctx, direct, 1, a.subject(slow, "", lease*3/2)) }

// startTraffic starts the round's writers and readers. stop lets each finish its script.
func (r *run) startTraffic(round int) (stop func()) {
	ctx := r.t.Context()
	going, cancel := context.WithCancel(ctx)
	if round%stormLasts == 0 {
		r.nextStorm(round)
	}
	scripts := scripts
	if r.edges != nil {
		scripts = slices.Concat(scripts, edgeScripts)
		if r.edges.hasAll {
			scripts = append(scripts, newerScripts...)
		}
	}
	var actors sync.WaitGroup
	actors.Go(func() { r.driveStorm(going, ctx) })
	actors.Go(func() {
		rng := rand.New(rand.NewPCG(r.seed, uint64(round)))
		for n := 0; going.Err() == nil; n++ {
			for _, script := range scripts {
				if n%script.every == 0 {
					a := &actor{r.fleet, ctx, going, rand.New(rand.NewPCG(rng.Uint64(), 0)), fmt.Sprintf("%d-%d-%s", round, n, script.name), round}
					actors.Go(func() { script.play(a) })
				}
			}
			via, hot := rng.IntN(workers), r.storm[n%stormKeys]
			actors.Go(func() { r.read(ctx, via, hot, nil) })
			actors.Go(r.readChangedCopy(rng))
			actors.Go(r.readChangedCopy(rng))
			pause(going, beat)
		}
	})
	return func() {
		cancel()
		actors.Wait()
	}
}

// driveStorm keeps the storm's keys changing, in batches that make up for quiet spells.
func (r *run) driveStorm(going, ctx context.Context) {
	for pause(going, beat/2) {
		var behind int
		r.locked(func() { behind = int(r.now().Seconds()*eventRate) - r.totals.events })
		r.write(ctx, direct, min(max(behind/stormKeys, 1), 300), r.storm...)
	}
}

// nextStorm moves the storm to new keys, which one watcher follows by name.
func (r *run) nextStorm(round int) {
	query := url.Values{}
	r.storm = nil
	for i := range stormKeys {
		s := r.add(&subject{
			Key:   history.Key{Aggregate: storm, Name: fmt.Sprintf("%s%d-%d", keyMark, round, i), Watchers: []string{storm}},
			takes: time.Duration(i*i) * 20 * time.Millisecond, retires: round + stormLasts - 1,
		})
		r.storm = append(r.storm, s)
		query.Add("key", s.path())
	}
	r.stopStormWatcher()
	r.stopStormWatcher = r.background(func(ctx context.Context) {
		r.watch(ctx, round%workers, &watcher{name: storm, query: query.Encode()})
	})
}

// watchBoard starts the watchers of the whole aggregate. The first reads what
// it is told of, as a subscriber would.
func (r *run) watchBoard() {
	told := make(chan *subject, 1)
	for i, name := range boardWatchers {
		connected := make(chan struct{})
		w := &watcher{name: name, query: "aggregate=" + board, connected: sync.OnceFunc(func() { close(connected) })}
		if i == 0 {
			w.told = func(s *subject) {
				select {
				case told <- s:
				default:
				}
			}
		}
		r.background(func(ctx context.Context) { r.watch(ctx, i+1, w) })
		testenv.Receive(r.t, connected)
	}
	r.background(func(ctx context.Context) {
		for via := 0; ; via = (via + 1) % workers {
			select {
			case s := <-told:
				r.read(ctx, via, s, nil)
			case <-ctx.Done():
				return
			}
		}
	})
}

// background runs work until stop is called or the test ends.
func (f *fleet) background(work func(context.Context)) (stop func()) {
	ctx, cancel := context.WithCancel(f.t.Context())
	var done sync.WaitGroup
	done.Go(func() { work(ctx) })
	stop = func() {
		cancel()
		done.Wait()
	}
	f.t.Cleanup(stop)
	return stop
}
