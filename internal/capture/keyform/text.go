package keyform

import (
	"encoding/hex"
	"fmt"
	"math/big"
	"strconv"
	"strings"
	"time"
	"unicode"
	"unicode/utf8"
)

// These are the formats of types.go.

func plainText(cell any) string {
	switch value := cell.(type) {
	case []byte:
		return string(value)
	case float64:
		return strconv.FormatFloat(value, 'f', -1, 64)
	case time.Time:
		return value.UTC().Format(time.RFC3339Nano)
	}
	return fmt.Sprint(cell)
}

func dateText(cell any) string {
	if day, isTime := cell.(time.Time); isTime {
		return day.Format(time.DateOnly)
	}
	return plainText(cell)
}

func unpaddedText(cell any) string { return strings.TrimRight(plainText(cell), " ") }

func bitsText(cell any) string {
	if bits, isBytes := cell.([]byte); isBytes {
		return new(big.Int).SetBytes(bits).String()
	}
	return plainText(cell)
}

// fixedBytesText must find a UUID by its length, since a driver does not tell a column's.
func fixedBytesText(cell any) string {
	data := []byte(plainText(cell))
	if len(data) == 16 {
		return fmt.Sprintf("%x-%x-%x-%x-%x", data[:4], data[4:6], data[6:8], data[8:10], data[10:])
	}
	return bytesText(cell)
}

func bytesText(cell any) string {
	text := plainText(cell)
	if utf8.ValidString(text) && !strings.ContainsFunc(text, unicode.IsControl) {
		return text
	}
	return hex.EncodeToString([]byte(text))
}
