package script

import (
	"fmt"
	"reflect"
	"strings"
)

// argsModule returns the source of the module "args": the table of a script's
// arguments. For a key and a list of events, it is about
//
//	local args, at = {key = ARGV[1], events = {}}, 2
//	for i = 1, tonumber(ARGV[2]) do args.events[i] = {id = ARGV[at + 1], ...}; at = at + 2 end
func argsModule(fields []field) string {
	var lists strings.Builder
	for i, f := range fields {
		if !f.isList() {
			continue
		}
		item := readValue(f.item[0], "ARGV[at + 1]")
		if f.hasStructItems() {
			item = readTable(f.item, "ARGV[at + %d]")
		}
		fmt.Fprintf(&lists, "for i = 1, tonumber(ARGV[%d]) do args.%s[i] = %s; at = at + %d end\n", i+1, f.name, item, len(f.item))
	}
	return fmt.Sprintf("local ARGV = ARGV\nlocal args, at = %s, %d\n%sreturn args", readTable(fields, "ARGV[%d]"), len(fields), &lists)
}

func readTable(fields []field, nth string) string {
	entries := make([]string, len(fields))
	for i, f := range fields {
		entries[i] = f.name + " = " + readValue(f, fmt.Sprintf(nth, i+1))
	}
	return "{" + strings.Join(entries, ", ") + "}"
}

func readValue(f field, arg string) string {
	value := arg
	switch {
	case f.isList():
		return "{}"
	case f.kind == reflect.Bool:
		value = arg + " == '1'"
	case f.isNumber() && !f.asText:
		value = "tonumber(" + arg + ")"
	}
	if f.optional {
		return fmt.Sprintf("%s ~= '' and %s or nil", arg, value)
	}
	return value
}

// replyModule returns the source of the module "reply": a function that makes a
// script's return value of a table of its results.
func replyModule(fields []field) string {
	var lists strings.Builder
	for _, f := range fields {
		if !f.hasStructItems() {
			continue
		}
		fmt.Fprintf(&lists, "if results.%[1]s then\nlocal flat, at = {}, 0\nfor _, item in ipairs(results.%[1]s) do\n", f.name)
		for i, part := range f.item {
			fmt.Fprintf(&lists, "flat[at + %d] = item.%s or false\n", i+1, part.name)
		}
		fmt.Fprintf(&lists, "at = at + %d\nend\nresults.%s = flat\nend\n", len(f.item), f.name)
	}
	values := make([]string, len(fields))
	for i, f := range fields {
		values[i] = "results." + f.name + " or false" // a nil would end the list
	}
	return fmt.Sprintf("return function(results)\n%sreturn {%s}\nend", &lists, strings.Join(values, ", "))
}
