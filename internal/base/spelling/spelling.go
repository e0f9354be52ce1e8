// Package spelling finds the name that a user probably meant.
package spelling

import (
	"iter"
	"strings"

	"github.com/agnivade/levenshtein"
)

// longest bounds the comparison, whose cost is the product of two lengths.
const longest = 64

// Nearest returns the known name that name is probably a slip for, or "".
// Of equally near ones it returns the first in the alphabet.
func Nearest(name string, known iter.Seq[string]) (best string) {
	fold := func(s string) string { return strings.ToLower(s[:min(len(s), longest)]) }
	slip := fold(name)
	least := min(max(2, len(slip)/3)+1, len(slip))
	for candidate := range known {
		d := levenshtein.ComputeDistance(slip, fold(candidate))
		if candidate != name && (d < least || d == least && candidate < best) {
			best, least = candidate, d
		}
	}
	return best
}
