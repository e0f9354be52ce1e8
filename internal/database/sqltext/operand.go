package sqltext

import "strings"

// cutOperand returns the expression at the start, as far as it binds more tightly than a comparison.
func cutOperand(ph phrase) (operand, rest phrase) {
	end := 0
	for next := 0; ; next = end + 1 {
		for ph.at(next).is("+", "-", "~", ".") {
			next++
		}
		if !ph.at(next).isValue() {
			break
		}
		end = next + 1
		if ph[next].isName() && ph.at(end).is("(") {
			end++
		}
		for ph.at(end).is("collate", "filter", "over") && end+1 < len(ph) {
			end += 2
		}
		if !ph.at(end).is(".", "||", "->", "->>", "*", "/", "%", "+", "-", "&", "|", "<<", ">>") {
			break
		}
	}
	return ph[:end], ph[end:]
}

// beforeOperands are the keywords that an operand may follow.
var beforeOperands = strings.Fields(`select distinct all from where on and or not when then else having by in between is
	like glob regexp match escape values using as set limit offset returning`)

func (p part) isValue() bool {
	return p.isPair() || p.isNumber() || p.kind != Other && !p.is(beforeOperands...)
}
