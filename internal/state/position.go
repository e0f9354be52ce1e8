package state

import (
	"cmp"
	"strconv"
	"strings"
)

// An ID is a stream entry's ID. The zero ID is before every entry.
type ID struct{ Ms, Seq uint64 }

// ParseID reads an ID as Redis writes it.
func ParseID(text string) (id ID, ok bool) {
	ms, seq, _ := strings.Cut(text, "-")
	var msErr, seqErr error
	id.Ms, msErr = strconv.ParseUint(ms, 10, 64)
	id.Seq, seqErr = strconv.ParseUint(seq, 10, 64)
	return id, msErr == nil && seqErr == nil
}

func (id ID) String() string {
	return strconv.FormatUint(id.Ms, 10) + "-" + strconv.FormatUint(id.Seq, 10)
}

// Compare orders IDs as Redis does.
func (id ID) Compare(other ID) int {
	return cmp.Or(cmp.Compare(id.Ms, other.Ms), cmp.Compare(id.Seq, other.Seq))
}

// Before reports whether id is lower than other.
func (id ID) Before(other ID) bool { return id.Compare(other) < 0 }

// Next returns the lowest ID after id.
func (id ID) Next() ID { return ID{Ms: id.Ms, Seq: id.Seq + 1} }

// IsZero reports whether id is before every entry.
func (id ID) IsZero() bool { return id == ID{} }

// Time returns when the entry was added. A producer may choose IDs from the future, or from 1970.
func (id ID) Time(now Time) Time { return Time(max(min(id.Ms, uint64(now)), 1)) }

// A Position is a place in the history of an aggregate's events. IDs can go back, when the
// stream is deleted or a replica takes over. A new epoch then begins, which is after all of the old.
type Position struct {
	Epoch Time // when it began
	ID    ID
}

// Before reports whether p is earlier than other.
func (p Position) Before(other Position) bool {
	return cmp.Or(cmp.Compare(p.Epoch, other.Epoch), p.ID.Compare(other.ID)) < 0
}

// Later returns the later of two positions.
func Later(a, b Position) Position {
	if a.Before(b) {
		return b
	}
	return a
}

// At returns the position of an ID in p's epoch.
func (p Position) At(id ID) Position { return Position{Epoch: p.Epoch, ID: id} }

// IDIn returns p's ID if that means something in the epoch of now, or else the zero ID.
func (p Position) IDIn(now Position) ID {
	if p.Epoch != now.Epoch {
		return ID{}
	}
	return p.ID
}

const epochDigits = 13

// String writes digits that sort as positions do, which is how scripts compare them: their numbers
// are too small. The epoch comes first, and then each half of the ID after its length.
func (p Position) String() string {
	text := appendPadded(make([]byte, 0, 40), int(p.Epoch), epochDigits)
	for _, half := range [...]uint64{p.ID.Ms, p.ID.Seq} {
		digits := strconv.FormatUint(half, 10)
		text = append(appendPadded(text, len(digits), 2), digits...)
	}
	return string(text)
}

func appendPadded(text []byte, n, width int) []byte {
	digits := strconv.Itoa(n)
	for range width - len(digits) {
		text = append(text, '0')
	}
	return append(text, digits...)
}

// ParsePosition reads what String writes. Anything else gives the zero Position, which covers nothing.
func ParsePosition(text string) Position {
	isWhole := true
	next := func(digits uint64) uint64 {
		if digits > uint64(len(text)) {
			isWhole = false
			return 0
		}
		n, err := strconv.ParseUint(text[:digits], 10, 64)
		text, isWhole = text[digits:], isWhole && err == nil
		return n
	}
	p := Position{Epoch: Time(next(epochDigits))}
	p.ID.Ms = next(next(2))
	p.ID.Seq = next(next(2))
	if !isWhole {
		return Position{}
	}
	return p
}
