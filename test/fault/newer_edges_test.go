package fault

import (
	"fmt"
	"net/http"
	"net/http/httptest"
	"net/url"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/test/fault/history"
)

// These edges are kept apart, since the release cannot read their settle.yaml.
const (
	followed = "followed" // a join, which only derived triggers and lookups keep right
	follower = "follower" // its dependent
	tagged   = "tagged"
	batched  = "batched"
)

var newerAggregates = []string{followed, follower, tagged, batched, coded}

var withShortMaxLag = []string{followed, follower, tagged, coded}

var newerScripts = []script{
	{"follow", 4, changeFollowed},
	{"code", 4, changeCoded},
	{"tag", 4, changeByTag},
	{"batch", 8, changeBatch},
	{"settled", 4, readSettled},
}

// withLog comes between withEdges and withNewerEdges.
func withLog(fromLog bool) variation { return func(f *fleet) { f.edges.fromLog = fromLog } }

// withNewerEdges comes after withEdges.
func withNewerEdges(f *fleet) {
	code := httptest.NewServer(http.HandlerFunc(f.serveCode))
	f.t.Cleanup(code.Close)
	f.edges.hasAll, f.edges.codeURL = true, code.URL
	for worker := range workers {
		f.configure(worker)
	}
	f.edges.db.MustExec(`create table owners (id text primary key, name text); create index on owners (name);
		create table counts (owner text primary key, count int)`)
	install := f.cli("outbox", "sql", "--config", f.daemons[0].Config)
	install.Env = append(install.Env, "WORKER=0")
	script, err := install.Output()
	require.NoError(f.t, err)
	f.edges.install = string(script)
	f.edges.db.MustExec(f.edges.install)
}

func (f *fleet) newerYAML() string {
	lag := fmt.Sprint("max_lag: ", shortMaxLag)
	return aggregateYAML(tagged, f.sourceURL, timeout, sourceTTL, "tags: true", lag) +
		aggregateYAML(follower, f.sourceURL, timeout, dependentTTL, lag) + fmt.Sprintf(`  %[1]s:
    {debounce: %[3]v, max_wait: %[4]v, ttl: %[5]v, %[8]s, %[9]s, sql: {database: main, follow: true, result: value, args: ["{key}"],
      query: "select count from owners join counts on owner = id where name = $1"}}
  %[2]s:
    {debounce: %[3]v, max_wait: %[4]v, ttl: %[5]v, timeout: %[6]v, http: {url: "%[7]s/batch", headers: {Worker: "${WORKER}"}, batch: {size: 4}}}
  %[10]s:
    {debounce: %[3]v, max_wait: %[4]v, ttl: %[5]v, %[8]s, audit: off, http: {url: "%[11]s/%[10]s/{key}", follow: main}}
`, followed, batched, debounce, maxWait, sourceTTL, timeout, f.sourceURL, lag, onChange(follower), coded, f.edges.codeURL)
}

func (a *actor) exec(statement string, args ...any) bool {
	a.edges.writing.RLock()
	defer a.edges.writing.RUnlock()
	_, err := a.edges.db.ExecContext(a.ctx, statement, args...)
	if err != nil {
		a.t.Errorf("the database is up, but it refused a statement: %v", err)
	}
	return err == nil
}

func changeFollowed(a *actor) {
	f := a.addFact(keyMark+a.id, followed, follower)
	a.exec("with owner as (insert into owners values ($1, $2)) insert into counts values ($1, 0)", a.id, f.key)
	// The insert's own invalidation must pass first, or it would cover up a loss.
	if a.prepare(f) && pause(a.going, debounce+2*beat) {
		a.change(history.Write{}, func() bool { return a.exec("update counts set count = count + 1 where owner = $1", a.id) }, f)
		a.readSettled(f)
	}
}

func tagOf(f *fact) string { return "fact:" + f.key }

// changeByTag makes every other change while the key's first rebuild runs, when no index has its tags yet.
func changeByTag(a *actor) {
	f := a.addFact(keyMark+a.id, tagged)
	change := func() {
		a.change(history.Write{Prefix: true}, a.sender(event.Invalidation{Aggregate: tagged, Tag: tagOf(f)}), f)
	}
	if a.rng.IntN(2) == 0 {
		if a.prepare(f) {
			change()
		}
		return
	}
	via, stored := a.anyWorker(), make(chan struct{})
	go func() {
		defer close(stored)
		a.store(a.going, via, f)
	}()
	select {
	case <-f.wasRead:
		change()
	case <-stored:
	}
	<-stored
}

func changeBatch(a *actor) {
	var (
		facts []*fact
		invs  []event.Invalidation
	)
	for i := range 6 {
		facts = append(facts, a.addFact(fmt.Sprint(keyMark, a.id, ".", i), batched))
		invs = append(invs, event.Invalidation{Aggregate: batched, Key: facts[i].key})
	}
	if a.prepare(facts...) {
		a.change(history.Write{}, func() bool { return len(a.emit(a.ctx, a.anyRoute(), invs)) == len(invs) }, facts...)
		a.readSettled(facts[0])
	}
}

// readSettled goes through an outbox and two steps of on_change.
func readSettled(a *actor) {
	if f := a.changeThroughOutbox(); f != nil {
		a.readSettled(f)
	}
}

// readSettled reads the last copy of a fact.
func (a *actor) readSettled(f *fact) {
	c := f.copies[len(f.copies)-1]
	read := a.getWith(a.going, a.anyWorker(), c.path(), nil, url.Values{"settled": {"true"}})
	a.locked(func() { c.Reads = append(c.Reads, read) })
}
