package script

import (
	"encoding"
	"fmt"
	"reflect"
	"strconv"
	"strings"
)

// A field is one named argument or result: a single value, or a list.
//
// On the wire there are no names, which would cost Redis a fifth of its time for a key.
// Both sides go by the order of the struct's fields, and lua.go writes Lua's side.
type field struct {
	name     string
	index    []int
	kind     reflect.Kind // of what it points to, if it is a pointer
	optional bool
	asText   bool
	item     []field // of a list: those of its struct, or else one with no name
}

var textMarshaler = reflect.TypeFor[encoding.TextMarshaler]()

func fieldsOf(t reflect.Type) (fields []field) {
	for _, f := range reflect.VisibleFields(t) {
		switch name, options, _ := strings.Cut(f.Tag.Get("lua"), ","); {
		case options == "inline":
			for _, inner := range fieldsOf(f.Type) {
				inner.index = append(f.Index[:len(f.Index):len(f.Index)], inner.index...)
				fields = append(fields, inner)
			}
		case name != "":
			named := fieldOf(f.Type)
			named.name, named.index = name, f.Index
			named.optional, named.asText = strings.Contains(options, "optional"), strings.Contains(options, "text")
			fields = append(fields, named)
		}
	}
	return fields
}

func fieldOf(t reflect.Type) field {
	switch {
	case t.Kind() == reflect.Pointer:
		return fieldOf(t.Elem())
	case t.Implements(textMarshaler) || t == reflect.TypeFor[[]byte]():
		return field{kind: reflect.String}
	case t.Kind() != reflect.Slice:
		return field{kind: t.Kind()}
	case t.Elem().Kind() == reflect.Struct:
		return field{kind: reflect.Slice, item: fieldsOf(t.Elem())}
	}
	return field{kind: reflect.Slice, item: []field{fieldOf(t.Elem())}}
}

func (f field) isList() bool         { return f.kind == reflect.Slice }
func (f field) hasStructItems() bool { return f.isList() && f.item[0].name != "" }
func (f field) isNumber() bool       { return f.kind == reflect.Int || f.kind == reflect.Int64 }

func (f field) of(parent reflect.Value) reflect.Value {
	if f.index == nil {
		return parent
	}
	return parent.FieldByIndex(f.index)
}

// encode returns ARGV: each field, with a list's length in its place, and then the lists' items.
func encode(fields []field, args reflect.Value) []any {
	size := len(fields)
	for _, f := range fields {
		if f.isList() {
			size += f.of(args).Len() * len(f.item)
		}
	}
	argv := make([]any, 0, size)
	for _, f := range fields {
		argv = append(argv, f.encode(f.of(args)))
	}
	for _, f := range fields {
		for i := 0; f.isList() && i < f.of(args).Len(); i++ {
			for _, part := range f.item {
				argv = append(argv, part.encode(part.of(f.of(args).Index(i))))
			}
		}
	}
	return argv
}

func (f field) encode(value reflect.Value) any {
	switch {
	case f.isList():
		return value.Len()
	case f.optional && value.IsZero():
		return ""
	case f.isNumber():
		return value.Int()
	case value.Type().Implements(textMarshaler):
		text, _ := value.Interface().(encoding.TextMarshaler).MarshalText()
		return text
	case value.CanAddr():
		if text, ok := reflect.TypeAssert[*string](value.Addr()); ok {
			return text // a pointer spares an allocation for each item of a list
		}
	}
	return value.Interface()
}

// decode sets the fields of results to a script's values, in order. A list of structs comes flat.
func decode(fields []field, results reflect.Value, values []any) error {
	if len(values) != len(fields) {
		return fmt.Errorf("%d values for %d results", len(values), len(fields))
	}
	for i, f := range fields {
		if values[i] == nil { // Lua's nil or false
			continue
		}
		if err := f.decode(f.of(results), values[i]); err != nil {
			return fmt.Errorf("%s: %w", f.name, err)
		}
	}
	return nil
}

func (f field) decode(target reflect.Value, value any) (err error) {
	if target.Kind() == reflect.Pointer {
		target.Set(reflect.New(target.Type().Elem()))
		target = target.Elem()
	}
	text, isText := value.(string)
	number, isNumber := value.(int64)
	list, isList := value.([]any)
	switch {
	case f.kind == reflect.Interface:
		target.Set(reflect.ValueOf(value))
	case f.kind == reflect.Bool:
		target.SetBool(true)
	case f.isNumber() && isNumber:
		target.SetInt(number)
	case f.isNumber() && isText:
		number, err = strconv.ParseInt(text, 10, 64)
		target.SetInt(number)
	case target.Kind() == reflect.String && isText:
		target.SetString(text)
	case f.isList() && isList:
		n, width := len(list)/len(f.item), len(f.item)
		target.Set(reflect.MakeSlice(target.Type(), n, n))
		for i := 0; i < n && err == nil; i++ {
			err = decode(f.item, target.Index(i), list[i*width:][:width])
		}
	default:
		err = fmt.Errorf("a %T where a %v belongs", value, target.Type())
	}
	return err
}
