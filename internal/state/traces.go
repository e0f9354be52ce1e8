package state

import (
	"slices"
	"strings"
)

const tracesKept = 8

// JoinTraces returns the last few traceparents of two lists, each once.
func JoinTraces(older, newer string) string {
	if older == "" || newer == "" {
		return older + newer
	}
	traces := strings.Fields(older)
	for trace := range strings.FieldsSeq(newer) {
		if !slices.Contains(traces, trace) {
			traces = append(traces, trace)
		}
	}
	return strings.Join(traces[max(len(traces)-tracesKept, 0):], " ")
}
