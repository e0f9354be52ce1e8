package queue

import (
	"strings"

	"github.com/settle/settle/internal/state"
)

// A commit applies only if its key's record has not changed, and events change that. On a hot key, one that is slow to
// reach Redis could lose every time. So a commit that loses can leave a reservation, and others wait for its next try.

const reservedMark = head + "reserved:"

func reservedField(key string) string { return reservedMark + key } // until when

// reserve makes the step reserve the key if it loses, and free it if it applies.
func (tx *transaction) reserve(key string, leaseEnds state.Time) {
	until := min(tx.now.Add(2*tx.patience), leaseEnds) // this round and the next
	step := tx.owner
	tx.owner = everyone
	tx.do("hset", tx.keys.State(), reservedField(key), int64(until))
	tx.owner = step
	tx.set(reservedField(key), "")
}

// giveWay makes the step lose for as long as the key is reserved.
func (tx *transaction) giveWay(key string) {
	field := reservedField(key)
	until := state.Time(tx.number(field))
	if hasLapsed := until != 0 && until <= tx.now; hasLapsed {
		tx.get(field)
		tx.set(field, "")
		return
	}
	tx.guards = append(tx.guards, guard{owner: tx.owner, field: field})
}

func isReservation(field, value string) bool {
	return value != "" && strings.HasPrefix(field, reservedMark)
}
