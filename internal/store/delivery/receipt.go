package delivery

import (
	"fmt"
	"hash/fnv"
	"strconv"
	"strings"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/state"
	"github.com/settle/settle/internal/store"
)

// subject says in a receipt what was invalidated, without giving the key away.
func subject(inv event.Invalidation) string {
	hash := fnv.New64a()
	_, _ = hash.Write([]byte(inv.Aggregate + store.Separator + inv.Key))
	if !inv.IsOneKey() {
		_, _ = hash.Write([]byte(store.Separator))
	}
	return strconv.FormatUint(hash.Sum64(), 36)
}

func receipt(inv event.Invalidation, id string) event.Receipt {
	return event.Receipt(id + "." + subject(inv))
}

// OpenReceipt returns the ID in a receipt, and whether it is one of this key.
func OpenReceipt(r event.Receipt, aggregate, key string) (id state.ID, ours bool, err error) {
	text, of, _ := strings.Cut(strings.TrimSpace(string(r)), ".")
	id, ok := state.ParseID(text)
	if _, err := strconv.ParseUint(of, 36, 64); !ok || err != nil {
		return state.ID{}, false, fmt.Errorf("%w: %.60q is not a receipt; pass one as an invalidation returned it", event.ErrInvalid, r)
	}
	return id, id != state.ID{} && of == subject(event.Invalidation{Aggregate: aggregate, Key: key}), nil
}
