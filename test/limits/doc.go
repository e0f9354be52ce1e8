// Package limits tries each of Settle's stated limits at its edge, just past it
// and far beyond, against a real process that dies if it takes too much memory.
package limits
