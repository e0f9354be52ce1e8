package state

import "time"

// Millis is a duration in milliseconds.
type Millis int64

// ToMillis rounds d up, so that a short wait does not become none.
func ToMillis(d time.Duration) Millis {
	if d%time.Millisecond > 0 {
		return Millis(d.Milliseconds() + 1)
	}
	return Millis(d.Milliseconds())
}

// Duration converts m.
func (m Millis) Duration() time.Duration { return time.Duration(m) * time.Millisecond }

// A Time is a reading of Redis's clock, in Unix milliseconds. The zero Time means none.
type Time int64

// Add returns the time that is d later.
func (t Time) Add(d Millis) Time { return t + Time(d) }

// Sub returns how long t is after earlier.
func (t Time) Sub(earlier Time) Millis { return Millis(t - earlier) }

// UTC converts t. The zero Time gives the zero time.Time.
func (t Time) UTC() time.Time {
	if t == 0 {
		return time.Time{}
	}
	return time.UnixMilli(int64(t)).UTC()
}

// Earliest returns the earlier of two times, either of which may be none.
func Earliest(a, b Time) Time {
	if a == 0 || b == 0 {
		return max(a, b)
	}
	return min(a, b)
}

// A Fence orders rebuilds. It is Redis's time in microseconds at the claim, or just past the last fence.
type Fence int64

// Time returns when the rebuild was claimed.
func (f Fence) Time() Time { return Time(f / 1000) }
