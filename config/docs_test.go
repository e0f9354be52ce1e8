package config_test

import (
	"encoding/json"
	"maps"
	"os"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/santhosh-tekuri/jsonschema/v6"
	"github.com/stretchr/testify/require"
	"go.yaml.in/yaml/v3"

	"github.com/settle/settle/config"
)

const schemaPath = "../docs/settle.schema.json"

func readText(t *testing.T, path string) string {
	t.Helper()
	data, err := os.ReadFile(path)
	require.NoError(t, err)
	return string(data)
}

func fitsSchema(t *testing.T, source string) error {
	t.Helper()
	schema, err := jsonschema.NewCompiler().Compile(schemaPath)
	require.NoError(t, err)
	var doc any
	require.NoError(t, yaml.Unmarshal([]byte(source), &doc))
	return schema.Validate(doc)
}

func TestSchemaAndManualHaveTheFieldsThatTheCodeReads(t *testing.T) {
	type object struct {
		Properties map[string]json.RawMessage
		Defs       map[string]object `json:"$defs"`
	}
	var root object
	require.NoError(t, json.Unmarshal([]byte(readText(t, schemaPath)), &root))
	objects := map[string]object{"file": root}
	maps.Copy(objects, root.Defs)
	manual := readText(t, "../docs/configuration.md")

	// The fault for a field like no other lists the known ones.
	places := map[string]string{
		"file":      "?",
		"database":  "databases: {d: {?}}",
		"aggregate": "aggregates: {a: {?}}",
		"sql":       "aggregates: {a: {sql: {?}}}",
		"http":      "aggregates: {a: {http: {?}}}",
		"code":      "aggregates: {a: {code: {?}}}",
		"sqlBatch":  "aggregates: {a: {sql: {batch: {?}}}}",
		"httpBatch": "aggregates: {a: {http: {batch: {?}}}}",
		"warmQuery": "aggregates: {a: {warm: {?}}}",
		"target":    "aggregates: {a: {on_change: [{?}]}}",
		"lookup":    "aggregates: {a: {on_change: [{lookup: {?}}]}}",
		"route":     "routes: [{?}]",
		"outbox":    "outbox: [{?}]",
		"trigger":   "outbox: [{triggers: [{?}]}]",
	}
	for name, object := range objects {
		if len(object.Properties) == 0 {
			continue
		}
		_, err := parse(strings.Replace(places[name], "?", "zzzzzzzz: 1", 1))
		require.ErrorContains(t, err, "the fields here are ", name)
		known := strings.Split(regexp.MustCompile(`the fields here are (.*)`).FindStringSubmatch(err.Error())[1], ", ")
		require.ElementsMatch(t, known, slices.Collect(maps.Keys(object.Properties)), name)
		for _, field := range known {
			require.True(t, strings.Contains(manual, "`"+field+"`"), "docs/configuration.md lacks %s", field)
		}
		delete(places, name)
	}
	require.Empty(t, places, "objects that the schema lacks")
}

func TestSchemaAndCodeAgreeOnValues(t *testing.T) {
	for _, tc := range []struct {
		old, new string
		valid    bool
	}{
		{"", "", true},
		{"refresh: 10m", "refresh: off", true},
		{"concurrency: 4", "concurrency: ${CAP:-4}", true},
		{"max_size: 512KiB", "max_size: 1000", true},
		{"max_wait: 5s", "max_wait: 5", false},
		{"max_wait: 5s", "max_wait: 5d", false},
		{"max_size: 512KiB", "max_size: big", false},
		{"max_requested: 500", "max_requested: 0", false},
		{"result: row", "result: table", false},
		{"method: POST", "method: FETCH", false},
		{"[404]", "[200]", false},
		{"lazy: true", "lasy: true", false},
		{"all: true", "all: true, key: 1", false},
		{"all: true", "all: true, tag: a", false},
		{"name: solves", "channel: solves", false},
		{"  report:", "  my report:", false},
		{"      database: main\n", "", false},
	} {
		require.Contains(t, everyField(t), tc.old)
		source := strings.Replace(everyField(t), tc.old, tc.new, 1)
		_, err := parse(source)
		require.Equal(t, tc.valid, err == nil, "%s: the code says %v", tc.new, err)
		err = fitsSchema(t, source)
		require.Equal(t, tc.valid, err == nil, "%s: the schema says %v", tc.new, err)
	}
}

func TestTheManualsYAMLLoads(t *testing.T) {
	manual := readText(t, "../docs/configuration.md") + readText(t, "../docs/cli.md") + readText(t, "../docs/tags.md") + readText(t, "../README.md")
	blocks := regexp.MustCompile("(?s)```yaml\n(.*?)```").FindAllStringSubmatch(manual, -1)
	require.NotEmpty(t, blocks)
	for _, block := range blocks {
		require.Empty(t, mustParse(t, block[1]).Warnings)
		require.NoError(t, fitsSchema(t, block[1]))
	}
}

func TestTheManualHasEveryVariableWithItsDefault(t *testing.T) {
	manual := readText(t, "../docs/configuration.md")
	for field := range reflect.TypeFor[config.Env]().Fields() {
		row := "| `" + field.Tag.Get("env") + "` |"
		if value, ok := field.Tag.Lookup("envDefault"); ok {
			row += " `" + value + "` |"
		}
		require.True(t, strings.Contains(manual, row), "docs/configuration.md lacks %s", row)
	}
}
