package keyform

import (
	"encoding/hex"
	"net/netip"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode"

	"golang.org/x/text/cases"
	"golang.org/x/text/unicode/norm"
)

// normalNumber may make one of two that differ. That costs a rebuild, and loses nothing.
func normalNumber(text string) string {
	value, _ := strconv.ParseFloat(text, 64)
	if value == 0 {
		return "0" // also for -0
	}
	return strconv.FormatFloat(value, 'g', -1, 64)
}

// normalUntyped keeps 15 digits of a number, which is all that SQLite is sure to write.
func normalUntyped(text string) string {
	value, err := strconv.ParseFloat(strings.TrimSpace(text), 64)
	if err != nil {
		return text
	}
	return normalNumber(strconv.FormatFloat(value, 'e', 14, 64))
}

func normalAddress(text string) string {
	host, bits, hasBits := strings.Cut(text, "/")
	addr, err := netip.ParseAddr(host)
	if err != nil {
		return text
	}
	if !hasBits {
		bits = strconv.Itoa(addr.BitLen())
	}
	return addr.String() + "/" + bits
}

// normalBytes takes bytes as they are, in hex or as a UUID. Text may look like hex too, so it decodes while it can.
func normalBytes(text string) string {
	for {
		text = strings.TrimRight(text, "\x00") // a binary(n) is padded so
		decoded, err := hex.DecodeString(strings.ReplaceAll(text, "-", ""))
		if err != nil || text == "" {
			return hex.EncodeToString([]byte(text))
		}
		text = string(decoded)
	}
}

func normalTime(text string) string {
	text = strings.Replace(text, " ", "T", 1)
	for _, clock := range []string{"T15:04:05", "T15:04", ""} {
		for _, zone := range []string{"Z07:00", "Z0700", "Z07", ""} {
			if t, err := time.Parse(time.DateOnly+clock+zone, text); err == nil {
				return t.UTC().Format(time.RFC3339Nano)
			}
		}
	}
	return text
}

// Collations take these for others, though Unicode does not take them apart.
var lookAlikes = strings.NewReplacer("ß", "s", "æ", "ae", "œ", "oe", "ø", "o", "đ", "d", "ð", "d", "ł", "l", "ı", "i")

// Fold drops all that a collation may ignore: case, accents, width and white space.
func Fold(text string) string {
	bare := strings.Map(func(r rune) rune {
		if unicode.In(r, unicode.Mn, unicode.Cf, unicode.Cc) || unicode.IsSpace(r) {
			return -1
		}
		return r
	}, cases.Fold().String(norm.NFKD.String(text)))
	// ß is ss to one collation, and s to another.
	return doubleS.ReplaceAllString(lookAlikes.Replace(bare), "s")
}

var doubleS = regexp.MustCompile(`ss+`)
