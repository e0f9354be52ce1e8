package wire_test

import (
	"encoding/json"
	"strings"
	"testing"
	"unicode/utf8"

	"github.com/stretchr/testify/require"

	"github.com/settle/settle/event"
	"github.com/settle/settle/internal/base/wire"
)

const trace = "00-0123456789abcdef0123456789abcdef-0123456789abcdef-01"

type inv = event.Invalidation

// Each of these is of the aggregate "a".
var goodJSON = map[string]inv{
	`{"aggregate":"a"}`: {},
	"\uFEFF \r\n{\"aggregate\":\"a\",\"key\":\"k\"}\r\n":   {Key: "k"},
	`{"Aggregate":"a","KEY":"MiXed","Now":"TRUE"}`:         {Key: "MiXed", Now: true},
	`{"aggregate":"a","key":42}`:                           {Key: "42"},
	`{"aggregate":"a","key":-7}`:                           {Key: "-7"},
	`{"aggregate":"a","key":9007199254740993}`:             {Key: "9007199254740993"},
	`{"aggregate":"a","key":18446744073709551615}`:         {Key: "18446744073709551615"},
	`{"aggregate":"a","key":" \u65e5本 "}`:                  {Key: " 日本 "},
	`{"aggregate":"a","key":42,"Key":"42"}`:                {Key: "42"},
	`{"aggregate":"a","key":null,"prefix":"eu:"}`:          {Prefix: "eu:"},
	`{"aggregate":"a","prefix":""}`:                        {All: true},
	`{"aggregate":"a","key":"k","prefix":"","all":false}`:  {Key: "k"},
	`{"aggregate":"a","all":1,"reason":"deploy"}`:          {All: true, Reason: "deploy"},
	`{"aggregate":"a","other":{"key":[1.5]},"key":"k"}`:    {Key: "k"},
	`{"aggregate":"a","traceparent":"` + trace + `"}`:      {TraceParent: trace},
	`{"aggregate":"a","traceparent":"not a trace parent"}`: {},
}

// Each with what its error must say.
var badJSON = map[string]string{
	``:                                         "not valid JSON",
	`{"aggregate":"a"`:                         "not valid JSON",
	`{"aggregate":"a"}{"aggregate":"b"}`:       "not valid JSON",
	`[{"aggregate":"a"}]`:                      "not a JSON object",
	`null`:                                     "not a JSON object",
	"\xff\xfe{\x00}\x00":                       "UTF-8",
	"{\"aggregate\":\"a\",\"key\":\"\xe9\"}":   "UTF-8",
	`{"key":"k"}`:                              "name is missing",
	`{"aggregate":"a","key":42.0}`:             "key is the number 42.0",
	`{"aggregate":"a","key":1E3}`:              "key is the number 1E3",
	`{"aggregate":"a","key":true}`:             "key is true",
	`{"aggregate":"a","key":["x"]}`:            "write a string",
	`{"aggregate":"a","key":"x","KEY":"y"}`:    "key is given twice",
	`{"aggregate":"a","key":"x","all":true}`:   "only one of",
	`{"aggregate":"a","key":"x","prefix":"x"}`: "only one of",
	`{"aggregate":"a","now":"yes"}`:            `now is "yes"`,
}

func TestJSONIsReadAsPeopleWriteIt(t *testing.T) {
	for text, want := range goodJSON {
		want.Aggregate = "a"
		got, err := wire.FromJSON([]byte(text), nil)
		require.NoError(t, err, text)
		require.Equal(t, want, got, text)

		got, err = wire.FromEntry("a", []string{wire.WatermillUUID, "1", wire.WatermillPayload, text}, nil)
		require.NoError(t, err, text)
		require.Equal(t, want, got, text)
	}
}

func TestBadJSONIsRefusedWithItsCause(t *testing.T) {
	for text, cause := range badJSON {
		_, err := wire.FromJSON([]byte(text), nil)
		require.ErrorContains(t, err, cause, text)
	}
}

var goodEntries = []struct {
	fields []string
	want   inv
}{
	{[]string{"key", ""}, inv{}},
	{[]string{" KEY ", " 007 ", "Now", " True\r\n"}, inv{Key: " 007 ", Now: true}},
	{[]string{"key", "18446744073709551615", "user", "7"}, inv{Key: "18446744073709551615"}},
	{[]string{"prefix", "eu:", "all", "0"}, inv{Prefix: "eu:"}},
	{[]string{"all", "1", "traceparent", trace}, inv{All: true, TraceParent: trace}},
	{[]string{"aggregate", "other", "key", "k"}, inv{Key: "k"}},
	{[]string{"key", "k", "payload", "the app's own"}, inv{Key: "k"}},
	{[]string{"Payload", `{"key":7}`, "reason", "paid"}, inv{Key: "7", Reason: "paid"}},
	{[]string{"key", "k", "reason", strings.Repeat("日", 100)}, inv{Key: "k", Reason: strings.Repeat("日", 85)}},
}

func TestEntryIsReadAsPeopleWriteIt(t *testing.T) {
	for _, c := range goodEntries {
		c.want.Aggregate = "a"
		got, err := wire.FromEntry("a", c.fields, nil)
		require.NoError(t, err, c.fields)
		require.Equal(t, c.want, got, c.fields)
	}
}

func TestBadEntryIsRefusedWithItsCause(t *testing.T) {
	for cause, fields := range map[string][]string{
		"key is given twice":      {"key", "x", "key", "y"},
		"only one of":             {"key", "x", "all", "1"},
		`all is "on"`:             {"all", "on"},
		"not valid UTF-8":         {"key", "\xff"},
		"the limit is 512":        {"key", strings.Repeat("x", event.MaxKeyLen+1)},
		"payload: not valid JSON": {wire.WatermillUUID, "1", wire.WatermillPayload, ""},
		"not a JSON object":       {"payload", "42"},
	} {
		_, err := wire.FromEntry("a", fields, nil)
		require.ErrorContains(t, err, cause)
	}
}

// requireSound checks that an accepted invalidation is within the limits, and
// survives the trip through JSON that on_change makes.
func requireSound(t *testing.T, got inv) {
	t.Helper()
	require.NoError(t, got.Validate())
	require.LessOrEqual(t, len(got.Reason), event.MaxReasonLen)
	require.True(t, utf8.ValidString(got.Reason))
	data, err := json.Marshal(got)
	require.NoError(t, err)
	again, err := wire.FromJSON(data, nil)
	require.NoError(t, err)
	require.Equal(t, got, again)
}

func FuzzFromJSON(f *testing.F) {
	for text := range goodJSON {
		f.Add([]byte(text))
	}
	for text := range badJSON {
		f.Add([]byte(text))
	}
	f.Fuzz(func(t *testing.T, data []byte) {
		if got, err := wire.FromJSON(data, nil); err == nil {
			requireSound(t, got)
		}
	})
}

func FuzzFromEntry(f *testing.F) {
	for _, c := range goodEntries {
		f.Add(strings.Join(c.fields, "|"))
	}
	f.Fuzz(func(t *testing.T, fields string) {
		if got, err := wire.FromEntry("a", strings.Split(fields, "|"), nil); err == nil {
			require.Equal(t, "a", got.Aggregate)
			requireSound(t, got)
		}
	})
}

func TestHalfASurrogatePairNeverBecomesAnotherKey(t *testing.T) {
	_, err := wire.FromJSON([]byte(`{"aggregate":"a","key":"x\ud800"}`), nil)
	require.ErrorContains(t, err, "surrogate")
	inv, err := wire.FromJSON([]byte(`{"aggregate":"a","key":"\ud83d\ude00\uFFFD","reason":"cut \ud83d"}`), nil)
	require.NoError(t, err)
	require.Equal(t, "\U0001F600\uFFFD", inv.Key)
}
