package queue

import (
	"strings"

	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
)

// keys adds the names that only this package uses. The scripts spell some of them too.
type keys struct{ store.Keys }

// Sorted sets that follow from the records.
func (k keys) index() string   { return k.Named("keys") }    // every key that has a record, in order
func (k keys) stale() string   { return k.Named("stale") }   // by their oldest event
func (k keys) failing() string { return k.Named("failing") } // by their last failure
func (k keys) awaited() string { return k.Named("awaited") } // with readers waiting
func (k keys) dormant() string { return k.Named("dormant") } // whose values have gone without a rebuild, in order
func (k keys) tagged() string  { return k.Named("tagged") }  // each pair of a tag and a key, in order
func (k keys) tenants() string { return k.Named("waiting:tenants") }

func (k keys) lane(lane state.Lane, tenant string) string {
	if tenant != "" {
		return k.Named("waiting:" + string(lane) + ":" + tenant)
	}
	return k.Named("waiting:" + string(lane))
}

// turns lists the sets that take.lua serves.
func (k keys) turns() []string {
	return []string{k.lane(state.Awaited, ""), k.lane(state.Events, ""), k.lane(state.Retries, ""), k.lane(state.Bulk, ""), k.tenants()}
}

func (k keys) leases() string    { return k.Named("leases") }  // claims, by their lease's end
func (k keys) calls() string     { return k.Named("calls") }   // to the source, under a concurrency cap
func (k keys) walking() string   { return k.Named("walking") } // walks, by their last turn
func (k keys) heard() string     { return k.Named("heard") }   // tags that came while a rebuild ran
func (k keys) unretried() string { return k.Named("failed") }  // a stream of failures
func (k keys) audits() string    { return k.Named("audits") }

// The fields of the state hash that are not records. No key begins with their first byte.
const (
	head = store.Separator

	epochField       = head + "epoch"
	highestField     = head + "highest" // ID that the stream has had in this epoch
	cursorField      = store.CursorField
	passedField      = head + "passed" // how many entries the stream has had up to there
	historyField     = head + "history"
	voidedField      = head + "voided"
	vouchField       = head + "vouch"
	sourceField      = head + "source"
	fenceField       = head + "fence"
	pausedField      = head + "paused"
	definitionField  = head + "definition"  // the last that a worker has left
	definitionsField = head + "definitions" // all that have been at work, and are yet to be made good
	breakerField     = head + "breaker"
	probeField       = head + "probe" // when the breaker opened, or last let a key through
	noRoomField      = head + "no_room"
	lastHeardField   = head + "last_heard" // the position of the last tag
	spellingsField   = head + "spellings"
	formsField       = head + "forms" // their edition
	watchedField     = head + "watched"
	unvettedField    = head + "unvetted"

	// Tallies.
	runningField  = head + "running"
	walksField    = head + "walks"
	eventsField   = head + "events"
	rebuildsField = head + "rebuilds"
)

func notedField(def store.Definition) string { return head + "noted:" + def.Fingerprint().ID() }
func claimField(claim string) string         { return head + "claim:" + claim } // its keys
func tagsField(key string) string            { return store.TagsField(key) }
func heardField(tag string) string           { return head + "heard:" + tag } // its last position
func walkField(name string) string           { return head + "walk:" + name }

// split reads a list whose items were joined, or ended, with the separator.
func split(joined string) []string {
	if joined == "" {
		return nil
	}
	return strings.Split(strings.TrimSuffix(joined, store.Separator), store.Separator)
}
