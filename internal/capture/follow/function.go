package follow

import (
	"regexp"
	"slices"
	"strings"

	"github.com/settle/settle/internal/capture/follow/pgtree"
	"github.com/settle/settle/internal/capture/keyform"
	"github.com/settle/settle/internal/database/sqltext"
)

var (
	clockFunction = regexp.MustCompile(`^(now|timeofday|(clock|statement|transaction)_timestamp)$`)
	clockLiteral  = regexp.MustCompile(`(?i)^(e?'|\$\w*\$)\s*(\d[^']{0,20}\b)?(now|today|tomorrow|yesterday)\b[^']{0,12}['$]$`)
	// These built-in functions may read any part of the catalogue.
	catalogFunction = regexp.MustCompile(`^(pg_has_role|has_\w+_privilege|row_security_active|pg_get_\w+|\w+_description|to_reg\w+|format_type)$`)
	zoneName        = regexp.MustCompile(`^[A-Za-z][\w/+-]*$`)
	// These built-in functions read what their arguments name.
	readingFunction = regexp.MustCompile(`^((query|table|cursor|schema|database)_to_xml.*|ts_stat|ts_rewrite|lo_get|loread|(next|curr|last|set)val|` +
		`pg_(read|ls|stat|sequence)_.*|pg_.*_size)$`)
)

func (s *scope) readFunction(call *pgtree.Node) value {
	const firstCastFormat, lastCastFormat = 1, 2
	f, args, result := s.function(call.Int("funcid")), call.List("args"), s.sqlType(call.Int("funcresulttype"))
	if body := s.readCall(f, call); body != nil {
		body.readOutputs()
		if len(body.outputs()) == 1 {
			only := body.output(1)
			return value{family: only.family, origins: only.origins}.as(result)
		}
		return value{}
	}

	isCast := call.Int("funcformat") >= firstCastFormat && call.Int("funcformat") <= lastCastFormat
	switch {
	case f.id < firstUserOID && isCast && len(args) == 1 && result.kind == keyform.Integer:
		return s.value(args[0]).as(result)
	case f.isBuiltIn("current_setting") && args[0].Kind() == "CONST":
		for name, text := range s.query.Settings {
			if strings.EqualFold(name, args[0].Text()) {
				return valueOfHole(holeOf(text)).as(result)
			}
		}
		s.readings = append(s.readings, "current_setting("+sqltext.Text(args[0].Text())+", true)")
	}
	return value{}
}

// readCall reads a function's arguments and, if it is written in SQL, returns its body. The
// caller must read the outputs that it uses.
func (s *scope) readCall(f *function, call *pgtree.Node) *scope {
	var params []value
	args := call.List("args")
	for _, arg := range args {
		v := s.value(arg)
		params = append(params, value{family: v.family, origins: v.origins, elements: v.elements, constant: v.constant})
	}
	if f.isVariadic || slices.ContainsFunc(args, func(arg *pgtree.Node) bool { return arg.Kind() == "NAMEDARGEXPR" }) {
		params = nil // they are not in the order of the parameters
	}

	switch {
	case f.id < firstUserOID:
		s.readsClock = s.readsClock || clockFunction.MatchString(f.Name) || f.Name == "age" && len(args) == 1
		if catalogFunction.MatchString(f.Name) {
			s.readings = append(s.readings, SchemaVersionSQL)
		}
		if readingFunction.MatchString(f.Name) {
			s.refuseUnlessAccepted(Table{"public", f.Name}, "is a function that reads what no trigger sees")
		}
	case f.parts != nil:
		for _, part := range f.parts {
			s.readAllOf(s.function(part))
		}
	case f.isPure:
	case s.bodyOf(f) == nil || f.isBeingRead:
		s.refuseUnlessAccepted(f.Table, "is a function that Settle cannot see into")
	default:
		s.noteClockLiterals(f.source)
		f.isBeingRead = true
		defer func() { f.isBeingRead = false }()
		root := (&scope{analysis: s.analysis, params: params, role: s.analysis.role, callCollation: s.collationOf(call)}).child(nil)
		root.value(f.defaults)
		body := s.readQuery(f.body, root)
		if !f.returnsSet {
			body.readOutputs() // while a call of itself can be told
		}
		return body
	}
	return nil
}

// collationOf returns the callCollation of a function's body. A call in such a body may hand its own on.
func (s *scope) collationOf(call *pgtree.Node) oid {
	const defaultCollation = 100
	if !call.Has("inputcollid") {
		return s.callCollation
	}
	if own := call.Int("inputcollid"); own != 0 && own != defaultCollation && !s.isInLooseCall() {
		return own
	}
	return s.callCollation
}

func (s *scope) isInLooseCall() bool {
	return s.callCollation != 0 && !s.collation(s.callCollation).isDeterministic
}

// isDeterministic reports whether only the same bytes are equal under a collation.
func (s *scope) isDeterministic(id oid) bool {
	return id == 0 || s.collation(id).isDeterministic && !s.isInLooseCall()
}

// readAllOf reads a function of whose arguments nothing is known, as that of an operator.
func (s *scope) readAllOf(f *function) {
	if body := s.readCall(f, nil); body != nil {
		body.readOutputs()
	}
}

// readDate notes current_date, which holds until midnight. Where each key may have a midnight of its own, it is a clock like any other.
func (a *analysis) readDate() {
	date := "current_date::text"
	for name, zone := range a.query.Settings {
		switch {
		case !strings.EqualFold(name, "timezone"):
		case zoneName.MatchString(zone):
			date = "(now() at time zone " + sqltext.Text(zone) + ")::date::text"
		default:
			a.readsClock = true
		}
	}
	a.readings = append(a.readings, date)
}

// Ageing is what is said of a query whose result changes with the time alone.
const Ageing = "the query reads the clock, so its value ages while no row changes; set refresh to the age that you can bear"

func (a *analysis) ages() bool { return !a.query.Refreshes && (a.readsClock || a.hasClockLiteral) }

// noteClockLiterals takes SQL that PostgreSQL reads anew for each rebuild. A 'today' in it is a constant in the tree.
func (a *analysis) noteClockLiterals(text string) {
	a.hasClockLiteral = a.hasClockLiteral || slices.ContainsFunc(sqltext.Postgres.Tokens(text), IsClockLiteral)
}
