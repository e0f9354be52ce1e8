package follow

import (
	"cmp"
	"regexp"
	"slices"
	"strings"

	"github.com/settle/settle/internal/capture/follow/pgtree"
	"github.com/settle/settle/internal/capture/keyform"
	"github.com/settle/settle/internal/database/sqltext"
)

// An immutable expression over one scan's row is taken for one more column of that scan. So
// lower(email) = $1 ties it as any equality does, and kind = 'view' is a column that must be true.

// A formula is an expression written as SQL again, with every name and type spelled out.
type formula struct {
	sql      sqltext.RowSQL
	isAtom   bool      // it needs no brackets
	inputs   []*column // that are stored
	holes    []string  // of the arguments that it uses
	needsKey bool      // it uses an argument, or the session's time zone, so no trigger can work it out
}

// typeFields has, for each kind of node that a formula may have, the field with its type. The rest are conditions.
var typeFields = map[string]string{
	"VAR": "vartype", "CONST": "consttype", "PARAM": "paramtype", "FUNCEXPR": "funcresulttype", "OPEXPR": "opresulttype",
	"RELABELTYPE": "resulttype", "COERCEVIAIO": "resulttype", "COERCETODOMAIN": "resulttype", "COALESCEEXPR": "coalescetype", "ARRAYEXPR": "array_typeid",
	"BOOLEXPR": "", "NULLTEST": "", "BOOLEANTEST": "", "DISTINCTEXPR": "", "SCALARARRAYOPEXPR": "",
}

// typeOf returns nil for a node that no formula can have.
func (s *scope) typeOf(node *pgtree.Node) *sqlType {
	const boolean = 16
	field, isKnown := typeFields[node.Kind()]
	if !isKnown {
		return nil
	}
	t := s.sqlType(boolean)
	if field != "" {
		t = s.sqlType(node.Int(field))
	}
	if t.isPseudo {
		return nil
	}
	return t
}

// An operation is how a node combines its operands.
type operation struct {
	operands []*pgtree.Node
	write    func(operands []string) string
	isAtom   bool
	isStrict bool // it is NULL if the operands that come from the row all are
	usesZone bool
}

func joined(before, between, after string) func([]string) string {
	return func(operands []string) string { return before + strings.Join(operands, between) + after }
}

var (
	nullTests    = []string{" is null", " is not null"}
	booleanTests = []string{" is true", " is not true", " is false", " is not false", " is unknown", " is not unknown"}
)

// operationOf returns nil for all but the immutable and the cheap: a trigger runs it in the app's transaction.
func (s *scope) operationOf(node *pgtree.Node) *operation {
	one := func() []*pgtree.Node { return []*pgtree.Node{node.Field("arg")} }
	switch node.Kind() {
	case "RELABELTYPE", "COERCETODOMAIN":
		return s.castOf(node)
	case "COERCEVIAIO":
		return s.textCastOf(node)
	case "NULLTEST":
		if !node.Is("argisrow") {
			return &operation{operands: one(), write: joined("", "", nullTests[node.Int("nulltesttype")])}
		}
	case "BOOLEANTEST":
		return &operation{operands: one(), write: joined("", "", booleanTests[node.Int("booltesttype")])}
	case "BOOLEXPR":
		return s.logicOf(node)
	case "COALESCEEXPR":
		return &operation{operands: node.List("args"), write: joined("coalesce(", ", ", ")"), isAtom: true}
	case "ARRAYEXPR":
		if !node.Is("multidims") && len(node.List("elements")) > 0 {
			return &operation{operands: node.List("elements"), write: joined("array[", ", ", "]"), isAtom: true}
		}
	case "FUNCEXPR", "OPEXPR", "SCALARARRAYOPEXPR":
		return s.callOf(node)
	case "DISTINCTEXPR": // which cannot name its operator
		if node.Int("opno") < firstUserOID && s.function(node.Int("opfuncid")).isImmutable {
			return &operation{operands: node.List("args"), write: joined("", " is distinct from ", "")}
		}
	}
	return nil
}

func (s *scope) logicOf(node *pgtree.Node) *operation {
	args, word := node.List("args"), node.Word("boolop")
	if word == "not" {
		return &operation{operands: args, write: joined("not ", "", ""), isStrict: true}
	}
	hasConstant := slices.ContainsFunc(args, func(arg *pgtree.Node) bool { return s.value(arg).constant != nil })
	return &operation{operands: args, write: joined("(", " "+word+" ", ")"), isAtom: true, isStrict: !hasConstant}
}

// textCastOf knows the types that all sessions write and read alike, and an argument that is read as a time.
func (s *scope) textCastOf(node *pgtree.Node) *operation {
	arg := node.Field("arg")
	from, to := s.typeOf(arg), s.typeOf(node)
	if from == nil || from.family != textFamily && to.family != textFamily {
		return nil
	}
	other := from
	if from.family == textFamily {
		other = to
	}
	isAlike := slices.Contains([]keyform.Kind{keyform.Exact, keyform.Integer, keyform.UUID, keyform.Decimal, keyform.Bool}, other.kind)
	isTimeOfKey := other == to && to.isTime() && s.value(arg).isArgument()
	if !isAlike && !isTimeOfKey {
		return nil
	}
	cast := s.castOf(node)
	cast.usesZone = isTimeOfKey
	return cast
}

func (s *scope) castOf(node *pgtree.Node) *operation {
	return &operation{operands: []*pgtree.Node{node.Field("arg")}, write: joined("", "", "::"+s.typeOf(node).quoted), isAtom: true, isStrict: true}
}

// zonedFunction matches the built-in functions that would be immutable, but for the session's time zone.
var zonedFunction = regexp.MustCompile(`^(date_trunc|date_part|extract|date|timestamp|timestamptz|timestamptz_(pl|mi)_interval|` +
	`(date|timestamp|timestamptz)_(lt|le|eq|ne|ge|gt)_(date|timestamp|timestamptz))$`)

// hidesZone reports whether a function that is marked immutable goes by the session's time zone all the same.
// Ages are counted in it, and it decides what a zone's abbreviation means.
func (s *scope) hidesZone(f *function, args []*pgtree.Node) bool {
	isOfType := func(arg *pgtree.Node, name string) bool { return s.typeOf(arg) != nil && s.typeOf(arg).knownAs == name }
	var zone *pgtree.Node
	switch {
	case f.isBuiltIn("age"):
		return !isOfType(args[0], "timestamp")
	case f.isBuiltIn("timezone") && !isOfType(args[0], "interval"):
		zone = args[0]
	case len(args) == 3 && slices.ContainsFunc([]string{"date_trunc", "date_add", "date_subtract"}, f.isBuiltIn):
		zone = args[2]
	default:
		return false
	}
	if zone.Kind() != "CONST" {
		return true
	}
	const prefersOwnAbbreviations = 18 // from this version on, UTC is another time where the zone is UTC+3
	isUTC := strings.EqualFold(zone.Text(), "UTC") && s.version < prefersOwnAbbreviations
	return !isUTC && !strings.Contains(zone.Text(), "/")
}

func (s *scope) callOf(node *pgtree.Node) *operation {
	const dearest = 10 // in the planner's units, in which most cost 1
	f, args := s.function(node.Int(cmp.Or(functionFields[node.Kind()], "funcid"))), node.List("args")
	usesZone := !f.isImmutable && f.id < firstUserOID && zonedFunction.MatchString(f.Name) || f.isImmutable && s.hidesZone(f, args)
	if !f.isImmutable && !usesZone || f.isVariadic || f.returnsSet || f.cost > dearest {
		return nil
	}
	op := &operation{operands: args, isStrict: f.isStrict, usesZone: usesZone}
	if node.Kind() == "FUNCEXPR" {
		op.write, op.isAtom = joined(f.Quoted()+"(", ", ", ")"), true
		return op
	}
	switch symbol := s.operator(node.Int("opno")).quoted; {
	case node.Kind() == "SCALARARRAYOPEXPR":
		quantifier := map[bool]string{true: "any", false: "all"}[node.Is("useOr")]
		op.write = joined("", " "+symbol+" "+quantifier+" (", ")")
		op.isStrict = op.isStrict && len(args) == 2 && args[1].Kind() == "ARRAYEXPR" // of an empty one it is not NULL
	case len(args) == 1:
		op.write = joined(symbol+" ", "", "")
	default:
		op.write = joined("", " "+symbol+" ", "")
	}
	return op
}

// compute returns what a node is as a constant, or as a column of some scans. Its operands have been read.
func (s *scope) compute(node *pgtree.Node) (v value) {
	result := s.typeOf(node)
	if result == nil {
		return v
	}
	op := s.operationOf(node)
	if op == nil || op.usesZone && !s.query.sharesZone() {
		return v
	}
	first := slices.IndexFunc(op.operands, func(operand *pgtree.Node) bool { return s.value(operand).constant == nil })
	if first < 0 {
		return value{constant: s.write(node, op, target{})}
	}
	for _, t := range s.value(op.operands[first]).targets {
		// A row that an outer join has made up is of no scan, and only NULL says nothing of it.
		if t.isAlike || t.mayBeMadeUp() && !op.isStrict {
			continue
		}
		if f := s.write(node, op, t); f != nil {
			t.column = t.scan.computedColumn(f, result)
			v.family, v.targets = result.family, append(v.targets, t)
		}
	}
	isOfOneScan := !slices.ContainsFunc(op.operands, func(operand *pgtree.Node) bool {
		other := s.value(operand)
		return other.constant == nil && (len(other.origins) != 1 || len(other.targets) != 1 || other.origins[0].scan != other.targets[0].scan)
	})
	if len(v.targets) != 1 || !isOfOneScan {
		return v
	}
	// Grouping sets make up NULLs too, though only after the WHERE.
	t := v.targets[0]
	if isOfTotals := !op.isStrict && t.fromItem.scope.node.Field("groupingSets") != nil; !isOfTotals && !t.column.needsKey() {
		v.origins = []origin{{scan: t.scan, column: t.column}}
	}
	return v
}

// write returns nil unless each operand is a constant, or a column of the same row as row.
func (s *scope) write(node *pgtree.Node, op *operation, row target) *formula {
	f := &formula{isAtom: op.isAtom, needsKey: op.usesZone}
	isCollated := node.Has("inputcollid") && node.Int("inputcollid") != 0
	if isCollated && s.callCollation != 0 {
		return nil
	}
	operands := make([]string, len(op.operands))
	for i, operand := range op.operands {
		t, part := s.typeOf(operand), s.value(operand).formulaFor(row)
		if t == nil || part == nil {
			return nil
		}
		operands[i] = string(part.sql)
		if !part.isAtom {
			operands[i] = "(" + operands[i] + ")"
		}
		if !strings.HasSuffix(operands[i], "::"+t.quoted) {
			operands[i] += "::" + t.quoted
		}
		// A row that comes from the log, or from the outbox, has lost its columns' collations.
		if t.isCollatable && isCollated {
			operands[i] += " collate " + s.collation(node.Int("inputcollid")).quoted
		}
		f.inputs, f.holes, f.needsKey = append(f.inputs, part.inputs...), append(f.holes, part.holes...), f.needsKey || part.needsKey
	}
	f.sql = sqltext.RowSQL(op.write(operands))
	return f
}

func (v value) formulaFor(row target) *formula {
	if v.constant != nil {
		return v.constant
	}
	i := slices.IndexFunc(v.targets, func(t target) bool { return t.scan == row.scan && t.fromItem == row.fromItem && !t.isAlike })
	if i < 0 {
		return nil
	}
	return v.targets[i].column.asFormula()
}

func (s *scan) computedColumn(f *formula, t *sqlType) *column {
	if s.computed[f.sql] == nil {
		s.computed[f.sql] = &column{name: string(f.sql), baseType: t, kind: t.kind, formula: f}
	}
	return s.computed[f.sql]
}

func (c *column) asFormula() *formula {
	return cmp.Or(c.formula, &formula{sql: sqltext.Column(c.name), isAtom: true, inputs: []*column{c}})
}

func (c *column) needsKey() bool { return c.formula != nil && c.formula.needsKey }

// isExact reports whether two values of the column are equal only if nothing can tell them apart, as something can 1.5 and 1.50.
func (c *column) isExact() bool {
	if c.formula != nil && slices.ContainsFunc(c.formula.inputs, func(input *column) bool { return !input.isExact() }) {
		return false
	}
	return c.baseType.isTime() || c.kind != keyform.Unknown && !c.kind.IsLoose()
}
