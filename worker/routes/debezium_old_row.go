package routes

import (
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/settle/settle/internal/base/template"
)

const (
	lacksOldRows = "Debezium sends it changes without the old row, so each invalidates all keys; " +
		"on PostgreSQL run ALTER TABLE … REPLICA IDENTITY FULL, on MySQL set binlog_row_image = FULL, and do not flatten the envelope"
	// lacksOldRowsFor is how long status says so, unless an update with its old row comes first.
	lacksOldRowsFor = time.Hour
)

// hidesOldKey reports whether the row may have left a key of the target that the entry does not name.
func (c change) hidesOldKey(target template.Target) bool {
	if c.isOfNewRow() || c.op == "t" {
		return false
	}
	var before []member
	if row, err := named(c.fields, "before"); err == nil {
		before, _ = membersOf([]byte(row.value))
	}
	if c.op == "d" && before == nil {
		return true
	}
	// Where only the row's own key was logged, Debezium fills the other columns with blanks or their defaults.
	hasOtherValues := slices.ContainsFunc(before, func(m member) bool { return !c.isOwnKey(m.name) && !isBlank(m) })
	isUnknown := func(column string) bool {
		switch i := indexOf(before, column); {
		case c.isOwnKey(column):
			return false
		case i < 0:
			return true
		case c.op == "d":
			return isBlank(before[i]) || c.mayHoldDefaults
		}
		return !hasOtherValues
	}
	return slices.ContainsFunc(c.columnsOf(target), isUnknown)
}

func (c change) isOfNewRow() bool {
	op := c.op
	if op == flattened {
		op, _ = find(c.fields, "__op") // if the transformation adds it
	}
	return op == "c" || op == "r"
}

// isOwnKey reports whether a column cannot change: Debezium makes a delete and an insert of that.
func (c change) isOwnKey(column string) bool { return indexOf(c.key, column) >= 0 }

// columnsOf lists the columns of the row that a target uses.
func (c change) columnsOf(target template.Target) (columns []string) {
	for _, name := range target.Names() {
		parts := imagePath.FindStringSubmatch(name)
		if parts == nil {
			continue
		}
		column, _, _ := strings.Cut(parts[2], ".")
		if isOfRow := parts[1] != "" || c.op == flattened && indexOf(c.fields, column) >= 0; isOfRow {
			columns = append(columns, column)
		}
	}
	return columns
}

// indexOf finds a column in any letter case, even if it is NULL.
func indexOf(columns []member, name string) int {
	return slices.IndexFunc(columns, func(m member) bool { return strings.EqualFold(m.name, name) })
}

func isBlank(column member) bool {
	blanks := []string{"null", "0", "0.0", "false", `""`, `"00000000-0000-0000-0000-000000000000"`, `"1970-01-01T00:00:00Z"`, `"1970-01-01T00:00:00.000000Z"`}
	return slices.Contains(blanks, column.value)
}

// oldRows is what a route has lately seen of its source's.
type oldRows struct {
	mu                 sync.Mutex
	lastLacking        time.Time // of any change
	areLackedByUpdates bool
}

// note takes a change, and whether it hides an old key. It reports whether that is news.
func (o *oldRows) note(c change, isLacking bool) (isNews bool) {
	o.mu.Lock()
	defer o.mu.Unlock()
	if c.op == "u" {
		o.areLackedByUpdates = isLacking
	}
	switch {
	case isLacking:
		isNews = time.Since(o.lastLacking) > lacksOldRowsFor
		o.lastLacking = time.Now()
	case c.op == "u":
		o.lastLacking = time.Time{}
	}
	return isNews
}

func (o *oldRows) mayHoldDefaults() bool {
	o.mu.Lock()
	defer o.mu.Unlock()
	return o.areLackedByUpdates
}

func (o *oldRows) warnings() []string {
	o.mu.Lock()
	defer o.mu.Unlock()
	if time.Since(o.lastLacking) > lacksOldRowsFor {
		return nil
	}
	return []string{lacksOldRows}
}
