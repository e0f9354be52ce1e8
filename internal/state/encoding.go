package state

import (
	"encoding/binary"
	"errors"
	"strconv"
	"strings"
)

// A stored record is a byte for its layout, eight that say which fields are not zero, and those fields.
// There is one for each key, so it is small; `settle inspect` shows it.
//
// The script that claims keys does not look into records. It puts a line before each: runMark, and
// the claim. To decode that is to start the rebuild.
const (
	layout  = 2
	runMark = "run "
)

// ErrDamaged means that a stored record cannot be read.
var ErrDamaged = errors.New("the key has a damaged record")

// fields lists a record's fields in their stored order. Add new ones at the end.
func (r *Record) fields(c *codec) {
	v := &r.Value
	c.fence(&v.Fence)
	c.position(&v.Covers)
	c.fence(&v.Version)
	c.time(&v.Built)
	c.time(&v.Expires)
	number(c, &v.TTL)
	c.text(&v.Digest)
	c.text(&v.Tags)
	c.flag(&v.Absent)
	number(c, &v.Recheck)

	c.burst(&r.Pending)
	c.fence(&r.Run.Fence)
	c.position(&r.Run.Claimed)
	c.text(&r.Run.Token)
	c.burst(&r.Run.Burst)
	c.time(&r.Run.Asked)

	c.time(&r.Readers.Asked)
	c.time(&r.Readers.Waiting)
	c.flag(&r.Readers.Extend)
	c.time(&r.Readers.Seen)

	f := &r.Failure
	number(c, &f.Count)
	number(c, &f.Deaths)
	number(c, &f.Attempts)
	c.text(&f.Error)
	c.flag(&f.Invalid)
	c.position(&f.Tried)
	c.time(&f.Retry)
	c.flag(&f.Asked)
	c.flag(&f.Parked)

	c.time(&r.Audit.Until)
	number(c, &r.Audit.Events)
	c.lane(&r.Place.Lane)
	c.text(&r.Place.Tenant)
	c.time(&r.Place.At)
	c.time(&r.LastEvent)
	c.time(&r.LastRebuild)
	c.flag(&r.Grows)
	c.time(&r.LastRead)
	c.flag(&v.IsOutdated)
}

func (c *codec) burst(b *Burst) {
	c.time(&b.First)
	number(c, &b.Urgency)
	c.position(&b.Counted)
	c.flag(&b.Bulk)
	c.text(&b.Tenant)
	number(c, &b.Events)
	c.text(&b.Reason)
	c.text(&b.Traces)
}

const headLen = 1 + 8

// Encode returns the record as it is stored. The zero Record is not stored, and gives "".
func (r *Record) Encode() string {
	c := codec{out: make([]byte, headLen, 160)}
	r.fields(&c)
	if c.present == 0 {
		return ""
	}
	c.out[0] = layout
	binary.LittleEndian.PutUint64(c.out[1:], c.present)
	return string(c.out)
}

// Decode reads a stored record.
func Decode(stored string) (r Record, err error) {
	if rest, isClaimed := strings.CutPrefix(stored, runMark); isClaimed {
		claim, record, _ := strings.Cut(rest, "\n")
		r, err = Decode(record)
		r.Start(ParseClaim(claim))
		return r, err
	}
	if stored == "" {
		return r, nil
	}
	if len(stored) < headLen || stored[0] != layout {
		return r, ErrDamaged
	}
	c := codec{isReading: true, in: stored[headLen:], present: binary.LittleEndian.Uint64([]byte(stored[1:headLen]))}
	r.fields(&c)
	if c.isDamaged || c.in != "" {
		return Record{}, ErrDamaged
	}
	return r, nil
}

func (c Claim) String() string {
	return strconv.FormatInt(int64(c.Fence), 10) + " " + c.Claimed.String() + " " + c.Token
}

// ParseClaim reads what String writes, as the script that claims keys does too.
func ParseClaim(text string) Claim {
	digits, text, _ := strings.Cut(text, " ")
	claimed, token, _ := strings.Cut(text, " ")
	fence, _ := strconv.ParseInt(digits, 10, 64)
	return Claim{Fence: Fence(fence), Claimed: ParsePosition(claimed), Token: token}
}
