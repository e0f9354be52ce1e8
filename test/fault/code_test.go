package fault

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"time"

	"github.com/settle/settle/test/fault/history"
)

// coded is an endpoint that reports its statement, and has no other rule.
const coded = "coded"

// serveCode reads a fact from the database. Its statement has a new form each second, so that forms first appear during faults.
func (f *fleet) serveCode(w http.ResponseWriter, req *http.Request) {
	key := strings.TrimPrefix(req.URL.Path, "/"+coded+"/")
	statement := fmt.Sprintf("select coalesce(max(count), 0) as second%d from owners join counts on owner = id where name = $1", time.Now().Unix())
	var count int
	if err := f.edges.db.QueryRowContext(req.Context(), statement, key).Scan(&count); err != nil {
		http.Error(w, "the database is down", http.StatusInternalServerError)
		return
	}
	_ = json.NewEncoder(w).Encode(map[string]any{"value": count, "reads": []any{map[string]any{"sql": statement, "args": []string{key}}}})
}

func changeCoded(a *actor) {
	f := a.addFact(keyMark+a.id, coded)
	a.exec("with owner as (insert into owners values ($1, $2)) insert into counts values ($1, 0)", a.id, f.key)
	if a.prepare(f) && pause(a.going, debounce+2*beat) {
		a.change(history.Write{}, func() bool { return a.exec("update counts set count = count + 1 where owner = $1", a.id) }, f)
		a.readSettled(f)
	}
}
