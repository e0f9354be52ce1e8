package config

import (
	"cmp"
	"errors"
	"fmt"
	"iter"
	"slices"
	"strings"

	"github.com/settle/settle/internal/base/spelling"
	"github.com/settle/settle/internal/base/text"
)

// maxRemarks bounds the faults, the warnings, and the search for near names.
const maxRemarks = 100

// A remark is a fault or a warning.
type remark struct {
	line          int
	path, message string
}

// A report collects the remarks on one file.
type report struct {
	file             string
	faults, warnings []remark
	faultCount       int // with those that were not kept
}

// faultf keeps only the first fault of a path: later ones follow from it.
func (n node) faultf(format string, args ...any) {
	n.r.faultCount++
	n.r.faults = n.remark(n.r.faults, format, args...)
}

func (n node) warnf(format string, args ...any) {
	n.r.warnings = n.remark(n.r.warnings, format, args...)
}

func (n node) remark(remarks []remark, format string, args ...any) []remark {
	if len(remarks) == maxRemarks || slices.ContainsFunc(remarks, func(r remark) bool { return r.path == n.path && r.line == n.line }) {
		return remarks
	}
	return append(remarks, remark{n.line, n.path, strings.ReplaceAll(fmt.Sprintf(format, args...), "\n", "; ")})
}

func (r *report) lines(remarks []remark) (lines []string) {
	slices.SortStableFunc(remarks, func(a, b remark) int { return cmp.Compare(a.line, b.line) })
	for _, rem := range remarks {
		lines = append(lines, fmt.Sprintf("%s:%d: %s: %s", r.file, rem.line, cmp.Or(rem.path, "the file"), text.Printable(rem.message)))
	}
	if len(remarks) == maxRemarks {
		lines = append(lines, fmt.Sprintf("%s: stopped after the first %d", r.file, maxRemarks))
	}
	return lines
}

func (r *report) err() error {
	if len(r.faults) == 0 {
		return nil
	}
	return errors.New(strings.Join(r.lines(r.faults), "\n"))
}

// didYouMean returns a clause that offers the nearest name, or else otherwise.
func didYouMean(remarks []remark, name string, known iter.Seq[string], otherwise string) string {
	if len(remarks) < maxRemarks {
		if near := spelling.Nearest(name, known); near != "" {
			return fmt.Sprintf("did you mean %q?", near)
		}
	}
	return otherwise
}
