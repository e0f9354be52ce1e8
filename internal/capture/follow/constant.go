package follow

import (
	"encoding/binary"
	"fmt"
	"math"
	"math/big"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"

	"github.com/settle/settle/internal/capture/follow/pgtree"
	"github.com/settle/settle/internal/database/sqltext"
)

// A tree has each constant as the bytes that the server holds in memory. This file writes those of the common types as SQL again.

// isLittleEndianSQL looks at a constant that every server has stored: the 60 seconds for which pg_promote waits.
const isLittleEndianSQL = `exists (select from pg_proc where proname = 'pg_promote' and proargdefaults::text like '%[ 60 0 0 0%')`

var (
	littleEndian = binary.LittleEndian
	millennium   = time.Date(2000, 1, 1, 0, 0, 0, 0, time.UTC) // from which PostgreSQL counts
	// fragileText may not survive an editor or a migration tool, and the installed triggers would seem right all the same.
	fragileText = regexp.MustCompile(`[[:cntrl:]]|[\s\pZ]{2}`)
)

// literalOf returns "" if it cannot be sure.
func (a *analysis) literalOf(node *pgtree.Node) string {
	if node.Is("constisnull") {
		return "null"
	}
	t, data := a.sqlType(node.Int("consttype")), node.Bytes()
	const shortest = 4 // a length, or a value that is passed whole
	if !a.isLittleEndian || len(data) < shortest {
		return ""
	}
	if t.isEnum {
		var label string
		a.row("select enumlabel::text from pg_enum where oid = $1::int8::oid", []any{littleEndian.Uint32(data)}, &label)
		if literal := a.textLiteral(label); literal != "" {
			return literal + "::pg_catalog.text" // or a session's plan would keep to the member that once had this label
		}
		return ""
	}
	if hasLength := node.Int("constlen") == -1; hasLength {
		if int(littleEndian.Uint32(data)) != len(data)<<2 { // its lowest bits would say that it is compressed
			return ""
		}
		data = data[shortest:]
	}

	switch t.knownAs {
	case "text", "varchar", "bpchar", "citext":
		return a.textLiteral(string(data))
	case "bool":
		return strconv.FormatBool(data[0] != 0)
	case "int2":
		return number(fmt.Sprint(int16(littleEndian.Uint16(data)))) //nolint:gosec // it is signed
	case "int4":
		return number(fmt.Sprint(int32At(data)))
	case "int8":
		return number(fmt.Sprint(int64At(data)))
	case "float8":
		return sqltext.Text(strconv.FormatFloat(math.Float64frombits(littleEndian.Uint64(data)), 'g', -1, 64))
	case "numeric":
		return number(numericText(data))
	case "uuid":
		return fmt.Sprintf("'%x-%x-%x-%x-%x'", data[:4], data[4:6], data[6:8], data[8:10], data[10:])
	}
	return a.timeLiteral(t.knownAs, data)
}

func int32At(data []byte) int32 { return int32(littleEndian.Uint32(data)) } //nolint:gosec // it is signed
func int64At(data []byte) int64 { return int64(littleEndian.Uint64(data)) } //nolint:gosec // it is signed

// number keeps a minus from coming after the cast that follows.
func number(text string) string {
	if strings.HasPrefix(text, "-") {
		return "(" + text + ")"
	}
	return text
}

func (a *analysis) textLiteral(text string) string {
	isASCII := len(text) == utf8.RuneCountInString(text) && utf8.ValidString(text)
	if fragileText.MatchString(text) || !isASCII && !a.isUTF8 {
		return ""
	}
	return sqltext.Text(text)
}

// timeLiteral gives none where a rebuild may read the query's text as another time than this session has.
func (a *analysis) timeLiteral(typeName string, data []byte) string {
	styles := a.query.timeStyles()
	_, hasOwnZone := styles[timeZone]
	delete(styles, timeZone)
	if len(styles) > 0 || a.hasClockLiteral || typeName == "timestamptz" && (hasOwnZone || a.query.OnReplica) {
		return ""
	}
	var (
		at     time.Time
		layout = "2006-01-02 15:04:05.999999"
	)
	switch typeName {
	case "interval":
		return fmt.Sprintf("'%+d months %+d days %+d microseconds'", int32At(data[12:]), int32At(data[8:]), int64At(data))
	case "date":
		at, layout = millennium.AddDate(0, 0, int(int32At(data))), time.DateOnly
	case "timestamptz":
		layout += "Z07"
		fallthrough
	case "timestamp":
		const microseconds = 1_000_000
		at = time.Unix(millennium.Unix()+int64At(data)/microseconds, int64At(data)%microseconds*int64(time.Microsecond)).UTC()
	default:
		return ""
	}
	if at.Year() < 1 || at.Year() > 9999 { // or infinity
		return ""
	}
	return sqltext.Text(at.Format(layout))
}

// numericText reads the short form, which all numbers of up to 63 decimal places have unless they are huge.
func numericText(data []byte) string {
	const (
		formBits, shortForm       = 0xC000, 0x8000
		negative                  = 0x2000
		scaleBits, scaleShift     = 0x1F80, 7
		weightSign, weightBits    = 0x40, 0x3F
		base, placesOfDigit, size = 10_000, 4, 2
	)
	head := int(littleEndian.Uint16(data))
	if head&formBits != shortForm {
		return ""
	}
	digits, weight := new(big.Int), head&weightBits-head&weightSign+1
	for data = data[size:]; len(data) >= size; data, weight = data[size:], weight-1 {
		digits.Add(digits.Mul(digits, big.NewInt(base)), big.NewInt(int64(littleEndian.Uint16(data))))
	}
	if head&negative != 0 {
		digits.Neg(digits)
	}
	value, _ := new(big.Rat).SetString(fmt.Sprint(digits, "e", weight*placesOfDigit))
	return value.FloatString(head & scaleBits >> scaleShift)
}
