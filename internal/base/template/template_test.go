package template_test

import (
	"strings"
	"testing"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/template"
)

var lookup = template.FromKey("eu:7", map[string]string{"id": "7", "odd": "{id}}", "none": ""})

var filled = map[string]string{
	"":            "",
	"日本":          "日本",
	"{key}":       "eu:7",
	"/{ id }{id}": "/77",
	"{{id}}":      "{id}",
	"{{{id}}}":    "{7}",
	"{odd}":       "{id}}", // a value is never read as a template
}

var malformed = []string{"{", "}", "{}", "{ }", "{id", "id}", "{a{b}", "{{id}", "{id}}"}

func TestHolesAreFilledAndBracesEscaped(t *testing.T) {
	for text, want := range filled {
		parsed, err := template.Parse(text)
		require.NoError(t, err, text)
		got, err := parsed.Fill(lookup)
		require.NoError(t, err, text)
		require.Equal(t, want, got, text)
	}
	for _, text := range malformed {
		_, err := template.Parse(text)
		require.ErrorContains(t, err, "for a brace", text)
	}
}

func TestTargetFillsToAValidInvalidationOrAnError(t *testing.T) {
	fill := func(target event.Target) (event.Invalidation, error) {
		parsed, err := template.ParseTarget(target)
		if err != nil {
			return event.Invalidation{}, err
		}
		return parsed.Fill(lookup)
	}
	for target, want := range map[event.Target]event.Invalidation{
		{Aggregate: "a", Key: "u{id}"}:     {Aggregate: "a", Key: "u7"},
		{Aggregate: "a", Key: "{none}"}:    {Aggregate: "a"},
		{Aggregate: "a", Prefix: "{id}:"}:  {Aggregate: "a", Prefix: "7:"},
		{Aggregate: "a", Prefix: "{none}"}: {Aggregate: "a", All: true},
		{Aggregate: "a", All: true}:        {Aggregate: "a", All: true},
	} {
		got, err := fill(target)
		require.NoError(t, err, target)
		require.Equal(t, want, got)
	}
	for target, cause := range map[event.Target]string{
		{Key: "k"}:                            "name is missing",
		{Aggregate: "a", Key: "k", All: true}: "only one of",
		{Aggregate: "a", Prefix: "{"}:         "opens no name",
		{Aggregate: "a", Key: "{user}"}:       "nothing fills {user}",
	} {
		_, err := fill(target)
		require.ErrorContains(t, err, cause)
	}
}

func TestCycleIsFoundAndADiamondIsNone(t *testing.T) {
	cycle := func(edges map[string]string) []string {
		return template.Cycle([]string{"a", "b", "c", "d"}, func(name string) (targets []event.Target) {
			for _, to := range edges[name] {
				targets = append(targets, event.Target{Aggregate: string(to)})
			}
			return targets
		})
	}
	require.Nil(t, cycle(map[string]string{"a": "bc", "b": "d", "c": "d"}))
	require.Equal(t, []string{"d", "d"}, cycle(map[string]string{"d": "d"}))
	require.Equal(t, []string{"b", "c", "b"}, cycle(map[string]string{"a": "b", "b": "dc", "c": "b"}))
}

func FuzzParse(f *testing.F) {
	for text := range filled {
		f.Add(text)
	}
	for _, text := range malformed {
		f.Add(text)
	}
	escape := strings.NewReplacer("{", "{{", "}", "}}").Replace
	f.Fuzz(func(t *testing.T, text string) {
		literal, err := template.Parse(escape(text))
		require.NoError(t, err)
		got, err := literal.Fill(lookup)
		require.NoError(t, err)
		require.Equal(t, text, got)

		parsed, err := template.Parse(text)
		if err != nil {
			return
		}
		var written strings.Builder
		for _, part := range parsed {
			written.WriteString(escape(part.Text))
			if part.Name != "" {
				written.WriteString("{" + part.Name + "}")
			}
		}
		again, err := template.Parse(written.String())
		require.NoError(t, err)
		require.Equal(t, parsed, again)
	})
}
