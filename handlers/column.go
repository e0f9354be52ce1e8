package handlers

import (
	"bytes"
	"database/sql"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"math"
	"regexp"
	"strconv"
	"strings"
	"time"
	"unicode/utf8"
)

// A kind is what a column's type adds to the Go type of its cells. Drivers
// disagree on those: one gives text as bytes, another a decimal as a string.
type kind uint8

const (
	kindText kind = iota
	kindNumber
	kindFloat32
	kindBool
	kindDate
	kindTime
	kindBytes
	kindJSON      // by its type, which SQLite and MariaDB do not enforce
	kindNamedJSON // by Query.JSON
)

func kindOf(typeName string) kind {
	name, _, _ := strings.Cut(strings.TrimPrefix(strings.ToUpper(typeName), "UNSIGNED "), "(")
	switch strings.TrimSpace(name) {
	case "NUMERIC", "DECIMAL", "BIGINT", "INT", "MEDIUMINT", "SMALLINT", "TINYINT", "INTEGER", "INT2", "INT4", "INT8":
		return kindNumber
	case "FLOAT4":
		return kindFloat32
	case "BOOL", "BOOLEAN":
		return kindBool
	case "DATE":
		return kindDate
	case "DATETIME", "TIMESTAMP", "TIMESTAMPTZ":
		return kindTime
	case "BYTEA", "BLOB", "TINYBLOB", "MEDIUMBLOB", "LONGBLOB", "BINARY", "VARBINARY", "BIT", "GEOMETRY", "VECTOR", "":
		return kindBytes // SQLite gives an expression no type, and bytes only for a blob
	case "JSON", "JSONB":
		return kindJSON
	}
	return kindText
}

type column struct {
	name     string
	label    []byte // "name":
	kind     kind
	typeName string
}

func newColumn(t *sql.ColumnType, namedJSON bool) column {
	c := column{name: t.Name(), kind: kindOf(t.DatabaseTypeName()), typeName: t.DatabaseTypeName()}
	c.label = append(appendString(nil, []byte(c.name)), ':')
	if namedJSON {
		c.kind = kindNamedJSON
	}
	return c
}

// A cell is a driver's value in the form that all databases share.
type cell struct {
	data        []byte
	contentType string
}

func (c cell) appendJSON(dst []byte) []byte {
	switch c.contentType {
	case contentText:
		return appendString(dst, c.data)
	case contentBytes:
		return append(base64.StdEncoding.AppendEncode(append(dst, '"'), c.data), '"')
	}
	return append(dst, c.data...)
}

func (c column) read(value any) (cell, error) {
	switch v := value.(type) {
	case int64:
		if c.kind == kindBool && (v == 0 || v == 1) {
			return marshal(v == 1)
		}
		return cell{strconv.AppendInt(nil, v, 10), contentJSON}, nil
	case float64:
		return c.readFloat(v)
	case time.Time:
		return c.readTime(v), nil
	case string:
		return c.readText([]byte(v))
	case []byte:
		if c.kind == kindBytes {
			return cell{v, contentBytes}, nil
		}
		return c.readText(v)
	}
	return marshal(value) // nil, bool, uint64 and float32
}

func marshal(value any) (cell, error) {
	data, err := json.Marshal(value)
	return cell{data, contentJSON}, err
}

func (c column) readFloat(v float64) (cell, error) {
	switch {
	case math.IsNaN(v):
		return cell{[]byte("NaN"), contentText}, nil
	case math.IsInf(v, 1):
		return cell{[]byte("Infinity"), contentText}, nil
	case math.IsInf(v, -1):
		return cell{[]byte("-Infinity"), contentText}, nil
	case c.kind == kindFloat32:
		return marshal(float32(v)) // 0.1, not 0.10000000149011612
	}
	return marshal(v)
}

func (c column) readTime(t time.Time) cell {
	if hour, minute, second := t.Clock(); c.kind == kindDate && hour+minute+second+t.Nanosecond() == 0 {
		return cell{t.AppendFormat(nil, time.DateOnly), contentText}
	}
	return cell{t.UTC().AppendFormat(nil, time.RFC3339Nano), contentText}
}

// decimal captures a number without the zeros that only show its column's width.
var decimal = regexp.MustCompile(`^(-?)0*(\d+)(?:(\.\d*[1-9])0*|\.0*)?$`)

func (c column) readText(text []byte) (cell, error) {
	if !utf8.Valid(text) {
		return cell{}, Permanent(fmt.Errorf("column %q holds text that is not UTF-8; convert it, or select it as bytes", c.name))
	}
	switch c.kind {
	case kindNumber:
		if parts := decimal.FindSubmatch(text); parts != nil {
			return cell{bytes.Join(parts[1:], nil), contentJSON}, nil
		}
	case kindTime:
		for _, layout := range []string{time.DateTime, time.RFC3339, "2006-01-02 15:04:05Z07:00"} {
			if t, err := time.Parse(layout, string(text)); err == nil {
				return c.readTime(t), nil
			}
		}
	case kindJSON, kindNamedJSON:
		var compact bytes.Buffer
		if err := json.Compact(&compact, text); err == nil {
			return cell{compact.Bytes(), contentJSON}, nil
		} else if c.kind == kindNamedJSON {
			return cell{}, Permanent(fmt.Errorf("column %q does not hold JSON: %w", c.name, err))
		}
	default:
	}
	return cell{text, contentText}, nil
}

func appendString(dst, text []byte) []byte {
	buffer := bytes.NewBuffer(dst)
	encoder := json.NewEncoder(buffer)
	encoder.SetEscapeHTML(false)
	_ = encoder.Encode(string(text)) // a string always encodes
	return bytes.TrimSuffix(buffer.Bytes(), []byte("\n"))
}
