package reads

import (
	"encoding/json"
	"maps"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/settle/settle/internal/base/wire"
	"github.com/settle/settle/internal/capture/follow"
	"github.com/settle/settle/internal/capture/keyform"
)

// Tags are digests, so Redis and the operator see no argument.
const (
	tagPrefix     = wire.OwnTag + "read:"
	formTagPrefix = tagPrefix + "form:"
)

// FormTag is on every value that has run the form.
func FormTag(id string) string { return formTagPrefix + id }

// TableTag is on the values that any row of the table may bear on.
func TableTag(table follow.Table) string { return tagPrefix + "table:" + digest(table) }

// RowTag is on the values that have asked for a tie's rows with these cells. It reports false if there is no telling which values those are.
func RowTag(tie follow.Tie, tieID string, cells []string) (tag string, isKnown bool) {
	spelled := make([]string, len(cells))
	for i, cell := range cells {
		spelled[i], isKnown = oneSpelling(tie.Kinds[i], cell)
		if !isKnown {
			return "", false
		}
	}
	return tagPrefix + digest(tieID, spelled), true
}

// SplitTags returns the IDs of a value's forms, and those of its tags that are not of this package.
func SplitTags(tags []string) (forms, others []string) {
	for _, tag := range tags {
		if id, isOfForm := strings.CutPrefix(tag, formTagPrefix); isOfForm {
			forms = append(forms, id)
		} else if !strings.HasPrefix(tag, tagPrefix) {
			others = append(others, tag)
		}
	}
	return forms, others
}

var uuidDigits = regexp.MustCompile(`^[0-9a-f]{32}$`)

// oneSpelling returns a text that all equal values of a kind share.
func oneSpelling(kind keyform.Kind, cell string) (spelled string, isKnown bool) {
	switch {
	case kind == keyform.Integer:
		number, err := strconv.ParseInt(strings.TrimSpace(cell), 10, 64)
		return strconv.FormatInt(number, 10), err == nil
	case kind == keyform.UUID:
		digits := strings.ToLower(strings.ReplaceAll(cell, "-", ""))
		return digits, uuidDigits.MatchString(digits)
	case !kind.IsKnown() || !kind.IsProper(cell):
		return "", false
	case kind.IsLoose():
		return kind.Normal(cell), true
	}
	return cell, true
}

// A Tagger gathers the tags of one value.
type Tagger struct {
	forms   map[string]bool
	byTable map[follow.Table]map[string]bool // nil for a table of which any row counts
}

// NewTagger returns one with no tags.
func NewTagger() *Tagger {
	return &Tagger{forms: map[string]bool{}, byTable: map[follow.Table]map[string]bool{}}
}

// Add takes a statement with its form.
func (t *Tagger) Add(s *Statement, id string, f *Form) {
	t.forms[FormTag(id)] = true
	for _, untied := range f.Untied {
		t.byTable[untied.Table] = nil
	}
	for _, use := range f.Uses {
		tags, isListed := t.byTable[use.Tie.Table]
		if !isListed {
			tags = map[string]bool{}
		}
		if tags != nil && !s.addTags(tags, use) {
			tags = nil
		}
		t.byTable[use.Tie.Table] = tags
	}
}

// addTags reports false if the rows that the statement has asked for are not known, or too many.
func (s *Statement) addTags(tags map[string]bool, use follow.Use) (areKnown bool) {
	const mostRows = 1000
	rows := [][]string{nil}
	for _, arg := range use.Args {
		if arg.Number < 1 || arg.Number > len(s.args) {
			return false
		}
		texts, areKnown := textsOf(s.args[arg.Number-1], arg.IsArray)
		if !areKnown || len(rows)*len(texts) > mostRows {
			return false
		}
		var longer [][]string
		for _, row := range rows {
			for _, text := range texts {
				longer = append(longer, append(slices.Clip(row), text))
			}
		}
		rows = longer
	}
	tieID := use.Tie.ID()
	for _, row := range rows {
		tag, isKnown := RowTag(use.Tie, tieID, row)
		if !isKnown {
			return false
		}
		tags[tag] = true
	}
	return true
}

// plainArray matches the text of an array whose elements need no quotes.
var plainArray = regexp.MustCompile(`^\{[^{}"\\\s\v]*\}$`)

// textsOf returns those that an argument may equal. NULL equals none.
func textsOf(arg any, isArray bool) (texts []string, areKnown bool) {
	switch arg := arg.(type) {
	case nil:
		return nil, true
	case bool:
		return []string{strconv.FormatBool(arg)}, true
	case json.Number:
		return []string{arg.String()}, plainNumber.MatchString(strings.TrimPrefix(arg.String(), "-"))
	case string:
		if !isArray {
			return []string{arg}, true
		}
		texts = strings.FieldsFunc(strings.Trim(arg, "{}"), func(r rune) bool { return r == ',' })
		return texts, plainArray.MatchString(arg)
	case []any:
		texts, areKnown = textsOfEach(arg, false)
		return texts, areKnown && isArray // for a text, a driver may write it as {a,b}
	case foldedList:
		return textsOfEach(arg, isArray)
	}
	return nil, false
}

func textsOfEach(args []any, areArrays bool) (texts []string, areKnown bool) {
	for _, arg := range args {
		more, areKnown := textsOf(arg, areArrays)
		if !areKnown {
			return nil, false
		}
		texts = append(texts, more...)
	}
	return texts, true
}

// Tags returns at most that many, or reports that it cannot. For the tables with the most rows, it falls back on any row.
func (t *Tagger) Tags(most int) (tags []string, fit bool) {
	tags = slices.Collect(maps.Keys(t.forms))
	tables := slices.SortedFunc(maps.Keys(t.byTable), func(a, b follow.Table) int { return len(t.byTable[a]) - len(t.byTable[b]) })
	for i, table := range tables {
		rows, tablesLeft := t.byTable[table], len(tables)-i-1
		if rows == nil || len(tags)+len(rows)+tablesLeft > most {
			tags = append(tags, TableTag(table))
		} else {
			tags = slices.AppendSeq(tags, maps.Keys(rows))
		}
	}
	return tags, len(tags) <= most
}
