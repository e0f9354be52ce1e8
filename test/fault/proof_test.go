package fault

import (
	"math/rand/v2"
	"os"
	"path/filepath"
	"sync"
	"time"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/internal/testenv"
	"github.com/settle/settle/test/fault/history"
)

// These faults keep changes from Settle, or take them back.

// pastMaxLag lets a change that is made in the first moments of a fault grow too old.
const pastMaxLag = shortMaxLag + 15*beat

// A void rebuilds keys that had no event.
const voids = history.Delays | history.Replays

var (
	goBack = fault{name: "Redis goes back to a snapshot", hits: theRedis, effect: loss | history.RollsBack, lasts: lease, inject: func(r *run, _ int) func() {
		// SAVE is refused while Redis rewrites its AOF.
		testenv.Until(r.t, "Redis has saved", func() bool { return r.rdb.Save(r.t.Context()).Err() == nil })
		return func() {
			r.server.Kill()
			aof := filepath.Join(r.server.Dir, "appendonlydir")
			require.NoError(r.t, os.RemoveAll(aof))
			require.NoError(r.t, os.Mkdir(aof, 0o700))
			require.NoError(r.t, os.Rename(filepath.Join(r.server.Dir, "dump.rdb"), filepath.Join(aof, "appendonly.aof.1.base.rdb")))
			require.NoError(r.t, os.WriteFile(filepath.Join(aof, "appendonly.aof.manifest"), []byte("file appendonly.aof.1.base.rdb seq 1 type b\n"), 0o600))
			r.server.Start()
		}
	}}

	trimUnread = fault{name: "a producer's MAXLEN trims unread events", hits: theRedis, effect: loss, only: tagged, inject: func(r *run, _ int) func() {
		f := r.storedFact("trimmed", tagged)
		r.change(history.Write{}, func() bool {
			const script = `redis.call('XADD', KEYS[1], '*', 'key', ARGV[1]) return redis.call('XADD', KEYS[1], 'MAXLEN', 1, '*', 'tag', 'other')`
			return r.rdb.Eval(r.t.Context(), script, []string{redisKey(tagged, "events")}, f.key).Err() == nil
		}, f)
		return nil
	}}

	dropTrigger = fault{name: "a trigger is dropped", hits: theDatabase, effect: voids, lasts: pastMaxLag, inject: func(r *run, _ int) func() {
		r.edges.db.MustExec(`do $$ begin execute (select format('drop trigger %I on counts', tgname) from pg_trigger
			where tgrelid = 'counts'::regclass and tgname like 'settle_follow_update%'); end $$`)
		return func() { r.edges.db.MustExec(r.edges.install) }
	}}

	stopRelay = fault{name: "the relay cannot take rows", hits: theDatabase, effect: voids, lasts: pastMaxLag, inject: func(r *run, _ int) func() {
		r.edges.db.MustExec(`create function refuse() returns trigger language plpgsql as 'begin raise exception ''refused''; end';
			create trigger refuse before delete on settle_outbox execute function refuse()`)
		return func() { r.edges.db.MustExec("drop function refuse cascade") }
	}}

	pauseSource = fault{name: "a source is paused", hits: redisAndDatabase, effect: voids, lasts: pastMaxLag, inject: func(r *run, _ int) func() {
		operate := func(command string) {
			testenv.Until(r.t, "Redis has taken the "+command, func() bool { return r.cli(command, followed).Run() == nil })
		}
		operate("pause")
		return func() { operate("resume") }
	}}

	otherFleet = fault{name: "another fleet takes the rows", hits: theDatabase, effect: voids, lasts: pastMaxLag, inject: func(r *run, _ int) func() {
		r.edges.db.MustExec("update settle_fleet set fleet = 'other', term = md5(random()::text), held_until = 1e15")
		return func() {
			if hasLookups := r.edges.db.Int("select count(to_regclass('settle_lookups'))") > 0; hasLookups { // the log needs none
				r.edges.db.MustExec("delete from settle_lookups")
			}
			r.edges.db.MustExec("delete from settle_outbox; update settle_fleet set held_until = 0")
			r.awaitVoids()
		}
	}}

	crashDatabase = fault{name: "PostgreSQL crashes", hits: theDatabase, effect: voids, lasts: lease, inject: func(r *run, _ int) func() {
		r.edges.writing.Lock()
		r.edges.server.Kill()
		return func() {
			r.edges.server.Start()
			r.reopenDatabase()
		}
	}}

	// The commit that is lost has taken a count down to 0. So the failover is a write that raises it.
	failOverDatabase = fault{name: "PostgreSQL fails over, and loses a commit", hits: theDatabase, effect: voids, inject: func(r *run, _ int) func() {
		e, f := r.edges, r.addFact(r.faultKey("undone"), followed)
		e.writing.Lock()
		e.db.MustExec("with owner as (insert into owners values ($1, $1)) insert into counts values ($1, 1)", f.key)
		promote := e.server.BeginFailover()
		e.db.MustExec("update counts set count = 0 where owner = $1", f.key)
		r.store(r.t.Context(), survivor, f)
		r.change(history.Write{}, func() bool { promote(); return true }, f)
		r.reopenDatabase()
		return nil
	}}

	awaitStandby = fault{name: "a commit waits for a standby", hits: theDatabase, effect: voids, lasts: pastMaxLag, inject: func(r *run, _ int) func() {
		e, f := r.edges, r.addFact(r.faultKey("waiting"), followed)
		e.db.MustExec("with owner as (insert into owners values ($1, $1)) insert into counts values ($1, 0)", f.key)
		r.store(r.t.Context(), survivor, f)
		var committing sync.WaitGroup
		committing.Go(func() {
			r.change(history.Write{}, func() bool {
				e.db.MustExec("update counts set count = 1 where owner = $1 and set_config('synchronous_commit', 'on', true) = 'on'", f.key)
				return true
			}, f)
		})
		return func() {
			testenv.Until(r.t, "the commit is let go", func() bool {
				return e.db.Int("select count(pg_cancel_backend(pid)) from pg_stat_activity where wait_event = 'SyncRep'") > 0
			})
			committing.Wait()
		}
	}}

	loseSlot = fault{name: "the replication slot is lost", hits: theDatabase, effect: voids, lasts: pastMaxLag, inject: func(r *run, _ int) func() {
		e := r.edges
		testenv.Until(r.t, "the slot is gone", func() bool {
			_, err := e.db.ExecContext(r.t.Context(), `select pg_terminate_backend(active_pid, 1000) from pg_replication_slots;
				select pg_drop_replication_slot(slot_name) from pg_replication_slots`)
			return err == nil
		})
		return r.awaitVoids
	}}

	unpublish = fault{name: "a table leaves the publication", hits: theDatabase, effect: voids, lasts: pastMaxLag, inject: func(r *run, _ int) func() {
		r.edges.db.MustExec("alter publication settle_public drop table counts")
		return func() {
			r.edges.db.MustExec(r.edges.install)
			r.awaitVoids()
		}
	}}

	proofFaults = []fault{pauseSource, trimUnread, stopRelay, otherFleet, crashDatabase, failOverDatabase, awaitStandby}
	logFaults   = []fault{loseSlot, unpublish}
)

func (r *run) faultKey(name string) string { return keyMark + name + time.Now().Format("-150405.000") }

// storedFact returns one whose copy has a value, unless another fault is in the way.
func (r *run) storedFact(name, aggregate string) *fact {
	f := r.addFact(r.faultKey(name), aggregate)
	r.store(r.t.Context(), survivor, f)
	return f
}

// reopenDatabase drops the test's dead connections, and lets the writers go on.
func (r *run) reopenDatabase() {
	const size = 16
	r.edges.db.SetMaxIdleConns(0)
	r.edges.db.SetMaxIdleConns(size)
	r.edges.writing.Unlock()
	r.awaitVoids()
}

// awaitVoids keeps the round open until the fleet has noticed, which it may take longer to do than to rebuild.
func (r *run) awaitVoids() {
	r.afterRound = append(r.afterRound, func() {
		testenv.Until(r.t, "the outbox has caught up", func() bool { return r.client.Wait(r.t.Context(), board, followed) == nil })
	})
}

// readChangedCopy reads one of the round's copies that has a short max_lag and has changed, if there is one.
func (r *run) readChangedCopy(rng *rand.Rand) (read func()) {
	var changed []*factCopy
	r.locked(func() {
		for _, c := range r.copies {
			if c.MaxLag == shortMaxLag && len(c.Writes) > 0 {
				changed = append(changed, c)
			}
		}
	})
	if len(changed) == 0 {
		return func() {}
	}
	c, via := changed[rng.IntN(len(changed))], rng.IntN(workers)
	return func() { r.readCopy(r.t.Context(), via, c) }
}
