package fault

import (
	"time"

	"github.com/settle/settle/client/outbox"
	"github.com/settle/settle/event"
	"github.com/settle/settle/test/fault/history"
)

// Each of these stores the copies of a new fact, and then changes it.
var edgeScripts = []script{
	{"chain", 4, changeChain},
	{"outbox", 4, changeThroughOutbox},
	{"lazy", 4, changeLazySource},
	{"walk", 8, changeByWalk},
	{"pattern", 2, changePatterned},
	{"link", 3, changeLinked},
}

// changeChain makes its second change while the first is on its way down the chain.
func changeChain(a *actor) {
	f := a.addFact(keyMark+a.id, chainHead, chainMiddle, chainTail)
	if a.prepare(f) {
		a.changeKey(f)
		pause(a.ctx, time.Duration(a.rng.Int64N(int64(2*debounce))))
		a.changeKey(f)
	}
}

func changeThroughOutbox(a *actor) { a.changeThroughOutbox() }

// changeThroughOutbox returns the fact, if it came to change it.
func (a *actor) changeThroughOutbox() *fact {
	f := a.addFact(keyMark+a.id, chainHead, chainMiddle, chainTail)
	if !a.prepare(f) {
		return nil
	}
	a.change(history.Write{}, func() bool {
		a.edges.writing.RLock()
		defer a.edges.writing.RUnlock()
		tx, err := a.edges.db.BeginTx(a.ctx, nil)
		if err == nil {
			defer func() { _ = tx.Rollback() }()
			err = outbox.Postgres.Invalidate(a.ctx, tx, chainHead, f.key)
		}
		if err == nil {
			err = tx.Commit()
		}
		if err != nil {
			a.t.Errorf("the database is up, but its outbox refused a row: %v", err)
		}
		return err == nil
	}, f)
	return f
}

func changeLazySource(a *actor) {
	if f := a.addFact(keyMark+a.id, lazySource, lazyDependent); a.prepare(f) {
		a.changeKey(f)
	}
}

// changeByWalk uses prefix and all in alternate rounds, since an all would mend
// what a prefix had lost.
func changeByWalk(a *actor) {
	prefix := keyMark + a.id + "."
	facts := []*fact{a.addFact(prefix+"a", walkedSource, walkedDependent), a.addFact(prefix+"b", walkedSource, walkedDependent)}
	inv := event.Invalidation{Aggregate: walkedSource, Prefix: prefix}
	if (a.edges.seed+uint64(a.round))%2 == 0 {
		inv = event.Invalidation{Aggregate: walkedSource, All: true}
	}
	if a.prepare(facts...) {
		a.change(history.Write{Prefix: true}, a.sender(inv), facts...)
	}
}

// changePatterned mostly picks a key that only the wide pattern takes.
func changePatterned(a *actor) {
	key := keyMark + a.id
	if a.rng.IntN(4) > 0 {
		key = wideMark + key
	}
	if f := a.addFact(key, patterned); a.prepare(f) {
		a.changeKey(f)
	}
}

func changeLinked(a *actor) {
	if f := a.addFact(keyMark+a.id, linkedSource, linkedDependent); a.prepare(f) {
		a.changeKey(f)
	}
}

// prepare stores the facts' copies, and reports whether it could. Storing a source
// sets off its on_change, which would cover up the loss of a change made right
// away, so it lets that pass. It also lets a brief source expire.
func (a *actor) prepare(facts ...*fact) bool {
	for _, f := range facts {
		if !a.store(a.going, a.anyWorker(), f) {
			return false
		}
	}
	copies := facts[0].copies
	quiet := time.Duration(len(copies)-1) * (debounce + beat)
	if a.edges.expires(copies[0].Aggregate) {
		quiet = max(quiet, briefTTL+beat)
	}
	return pause(a.going, quiet) // a round does not wait for a change that has not begun
}

func (a *actor) changeKey(f *fact) {
	a.change(history.Write{}, a.sender(event.Invalidation{Aggregate: f.copies[0].Aggregate, Key: f.key}), f)
}

func (a *actor) sender(inv event.Invalidation) func() (accepted bool) {
	return func() bool { return len(a.emit(a.ctx, a.anyRoute(), []event.Invalidation{inv})) == 1 }
}
