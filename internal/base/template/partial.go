package template

import (
	"regexp/syntax"
	"slices"
	"strings"
	"unicode/utf8"
)

// A Known is what is certain of a hole's text: how it begins, and perhaps that this is all of it.
type Known struct {
	Start string
	Whole bool
}

// Start returns what is certain of the filled template.
func (t Template) Start(known map[string]Known) (start string, isWhole bool) {
	for _, part := range t {
		hole := known[part.Name]
		start += part.Text + hole.Start
		if part.Name != "" && !hole.Whole {
			return start, false
		}
	}
	return start, true
}

// FromKey returns {key} and each group of one key, or nil if it does not fit.
func (p Pattern) FromKey(key string) map[string]Known {
	if p.Check(key) != nil {
		return nil
	}
	known := map[string]Known{KeyName: {Start: key, Whole: true}}
	for name, text := range p.Groups(key) {
		known[name] = Known{Start: text, Whole: true}
	}
	return known
}

// FromPrefix returns what holds for {key} and for each group in every key that
// fits the pattern and begins with prefix. With the pattern (?P<org>\w+)/.* the
// prefix "acme/" settles {org}, and "ac" only its start. It returns nil if no such key can exist.
func (p Pattern) FromPrefix(prefix string) map[string]Known {
	known := map[string]Known{KeyName: {Start: prefix}}
	if p.whole == nil {
		return known
	}
	// The regexp package cannot stop half way, so run its program here.
	threads := p.follow(nil, thread{pc: uint32(p.program.Start), marks: slices.Repeat([]int{-1}, 2*len(p.whole.SubexpNames()))}, prefix, 0)
	for at, r := range prefix {
		var next []thread
		for _, t := range threads {
			if inst := &p.program.Inst[t.pc]; consumes(inst, r) {
				next = p.follow(next, thread{inst.Out, t.marks}, prefix, at+utf8.RuneLen(r))
			}
		}
		threads = next
	}
	threads = slices.DeleteFunc(threads, func(t thread) bool { return t.marks == nil })
	if len(threads) == 0 {
		return nil
	}

	names := p.whole.SubexpNames()
	for group, name := range names {
		if isShared := slices.Index(names, name) < group; isShared {
			known[name] = Known{} // by alternatives, and there is no telling which will match
		} else if name != "" {
			known[name] = p.agreed(threads, group, prefix)
		}
	}
	delete(known, "")
	return known
}

// A thread is one way to match the prefix. Those earlier in a list are preferred.
type thread struct {
	pc    uint32
	marks []int // where each group began and ended, or -1; nil if the thread only passed through pc
}

func consumes(inst *syntax.Inst, r rune) bool {
	switch inst.Op {
	case syntax.InstRune, syntax.InstRune1, syntax.InstRuneAny, syntax.InstRuneAnyNotNL:
		return inst.MatchRune(r)
	default:
		return false
	}
}

// follow adds to threads all that t becomes at the offset, without reading a character.
func (p Pattern) follow(threads []thread, t thread, prefix string, at int) []thread {
	if slices.ContainsFunc(threads, func(other thread) bool { return other.pc == t.pc }) {
		return threads
	}
	inst, passed := &p.program.Inst[t.pc], append(slices.Clip(threads), thread{pc: t.pc})
	switch inst.Op {
	case syntax.InstFail:
		return passed
	case syntax.InstAlt, syntax.InstAltMatch:
		return p.follow(p.follow(passed, thread{inst.Out, t.marks}, prefix, at), thread{inst.Arg, t.marks}, prefix, at)
	case syntax.InstCapture:
		t.marks = slices.Clone(t.marks)
		t.marks[inst.Arg] = at
	case syntax.InstEmptyWidth:
		if at == len(prefix) { // it depends on the next character
			return append(threads, t)
		}
		before, _ := utf8.DecodeLastRuneInString(prefix[:at])
		if at == 0 {
			before = -1
		}
		if after, _ := utf8.DecodeRuneInString(prefix[at:]); !inst.MatchEmptyWidth(before, after) {
			return passed
		}
	case syntax.InstNop:
	default:
		return append(threads, t)
	}
	return p.follow(passed, thread{inst.Out, t.marks}, prefix, at)
}

// agreed returns what all threads say of a group.
func (p Pattern) agreed(threads []thread, group int, prefix string) (agreed Known) {
	for i, t := range threads {
		var said Known
		switch began, ended := t.marks[2*group], t.marks[2*group+1]; {
		case began < 0 || p.reaches(t.pc, 2*group, map[uint32]bool{}): // it may begin later, or again
		case p.reaches(t.pc, 2*group+1, map[uint32]bool{}):
			said = Known{Start: prefix[began:]}
		default:
			said = Known{Start: prefix[began:ended], Whole: true}
		}
		if i == 0 {
			agreed = said
		}
		agreed.Whole = agreed.Whole && agreed == said
		for !strings.HasPrefix(said.Start, agreed.Start) {
			_, size := utf8.DecodeLastRuneInString(agreed.Start)
			agreed.Start = agreed.Start[:len(agreed.Start)-size]
		}
	}
	return agreed
}

// reaches reports whether the program can set the mark from pc on.
func (p Pattern) reaches(pc uint32, mark int, seen map[uint32]bool) bool {
	inst := &p.program.Inst[pc]
	if seen[pc] || inst.Op == syntax.InstMatch || inst.Op == syntax.InstFail {
		return false
	}
	seen[pc] = true
	branches := inst.Op == syntax.InstAlt || inst.Op == syntax.InstAltMatch
	return inst.Op == syntax.InstCapture && int(inst.Arg) == mark || p.reaches(inst.Out, mark, seen) || branches && p.reaches(inst.Arg, mark, seen)
}
