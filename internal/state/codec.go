package state

import (
	"cmp"
	"encoding/binary"
	"slices"
)

// A codec reads or writes fields, so that one list of them serves both.
type codec struct {
	isReading bool
	present   uint64 // a bit for each field
	field     int
	in        string
	out       []byte
	isDamaged bool
	base      Time // the record's first time. The others are stored as distances from it, which are short
}

// has moves on to the next field, and reports whether that is stored.
func (c *codec) has(isSet bool) bool {
	bit := uint64(1) << c.field
	c.field++
	if isSet && !c.isReading {
		c.present |= bit
	}
	return c.present&bit != 0
}

// varint writes n and returns it, or returns what it reads.
func (c *codec) varint(n uint64) uint64 {
	if !c.isReading {
		c.out = binary.AppendUvarint(c.out, n)
		return n
	}
	n, size := binary.Uvarint([]byte(c.in[:min(len(c.in), binary.MaxVarintLen64)]))
	c.in, c.isDamaged = c.in[max(size, 0):], c.isDamaged || size <= 0
	return n
}

func (c *codec) flag(b *bool) { *b = c.has(*b) }

func number[N ~int | ~int64](c *codec, n *N) {
	if c.has(*n != 0) {
		*n = N(c.varint(uint64(*n)))
	}
}

// near is like varint, for a number that is close to another.
func (c *codec) near(n, other int64) int64 {
	distance := n - other
	zigzag := c.varint(uint64(distance<<1 ^ distance>>63))
	return other + (int64(zigzag>>1) ^ -int64(zigzag&1))
}

func (c *codec) time(t *Time) {
	if c.has(*t != 0) {
		*t = Time(c.near(int64(*t), int64(c.base)))
		c.base = cmp.Or(c.base, *t)
	}
}

func (c *codec) fence(f *Fence) {
	const microseconds = 1000
	if c.has(*f != 0) {
		*f = Fence(c.near(int64(*f), int64(c.base)*microseconds))
		c.base = cmp.Or(c.base, f.Time())
	}
}

func (c *codec) position(p *Position) {
	if c.has(*p != Position{}) {
		p.Epoch = Time(c.near(int64(p.Epoch), int64(c.base)))
		p.ID.Ms = uint64(c.near(int64(p.ID.Ms), int64(c.base)))
		p.ID.Seq = c.varint(p.ID.Seq)
	}
}

// storedLanes gives each lane its number. Add new ones at the end.
var storedLanes = []Lane{Awaited, Events, Retries, Bulk, Tidy}

func (c *codec) lane(l *Lane) {
	if !c.has(*l != "") {
		return
	}
	if n := c.varint(uint64(slices.Index(storedLanes, *l))); n < uint64(len(storedLanes)) {
		*l = storedLanes[n]
	} else {
		c.isDamaged = true
	}
}

func (c *codec) text(s *string) {
	if !c.has(*s != "") {
		return
	}
	switch length := c.varint(uint64(len(*s))); {
	case !c.isReading:
		c.out = append(c.out, *s...)
	case length > uint64(len(c.in)):
		c.isDamaged = true
	default:
		*s, c.in = c.in[:length], c.in[length:]
	}
}
