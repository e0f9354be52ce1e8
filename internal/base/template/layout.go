package template

import "regexp/syntax"

// Layout returns how a key is put together from the pattern's named groups and the text
// between them. It stops, with isWhole false, at the first part that is neither.
func (p Pattern) Layout() (layout Template, isWhole bool) {
	tree, err := syntax.Parse(p.expr, syntax.Perl)
	if err != nil || p.expr == "" {
		return nil, false
	}
	return appendLayout(nil, tree)
}

func appendLayout(layout Template, tree *syntax.Regexp) (_ Template, isWhole bool) {
	switch {
	case tree.Op == syntax.OpCapture && tree.Name != "":
		return append(layout, Part{Name: tree.Name}), true
	case tree.Op == syntax.OpLiteral && tree.Flags&syntax.FoldCase == 0:
		return append(layout, Part{Text: string(tree.Rune)}), true
	case tree.Op == syntax.OpConcat, tree.Op == syntax.OpCapture:
		for _, part := range tree.Sub {
			layout, isWhole = appendLayout(layout, part)
			if !isWhole {
				break
			}
		}
		return layout, isWhole
	}
	isAnchor := tree.Op == syntax.OpBeginText || tree.Op == syntax.OpEndText || tree.Op == syntax.OpEmptyMatch
	return layout, isAnchor
}
