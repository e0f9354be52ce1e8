package config_test

import (
	"fmt"
	"strings"

	"github.com/settle/settle/config"
)

func ExampleParse() {
	const source = `
aggregates:
  report:
    debounce: 300
    http:
      url: http://app.internal/reports/{id}
`
	_, err := config.Parse("settle.yaml", strings.NewReader(source), nil)
	fmt.Println(err)
	// Output:
	// settle.yaml:4: aggregates.report.debounce: "300" has no unit; write 300ms
	// settle.yaml:6: aggregates.report.http.url: nothing fills {id}; use {key}, or name a group of the key_pattern with (?P<name>...)
}

func ExampleParseEnv() {
	env, err := config.ParseEnv([]string{"SETTLE_LEASE=30s", "SETTLE_TOKEN=hunter2"})
	fmt.Println(env.Lease, env.Concurrency, env.Token, err)
	// Output: 30s 64 [redacted] <nil>
}
