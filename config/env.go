package config

import (
	"errors"
	"fmt"
	"net"
	"reflect"
	"slices"
	"strconv"
	"strings"
	"time"

	"github.com/caarlos0/env/v11"

	"github.com/settle/settle/internal/store/lease"
)

// Env holds the SETTLE_* variables.
type Env struct {
	RedisURL          Secret        `env:"SETTLE_REDIS_URL" envDefault:"redis://127.0.0.1:6379"`
	RedisMode         string        `env:"SETTLE_REDIS_MODE" envDefault:"standalone"` // or sentinel, or cluster
	RedisCA           string        `env:"SETTLE_REDIS_CA"`                           // path of a PEM file, as are the next two
	RedisCert         string        `env:"SETTLE_REDIS_CERT"`
	RedisKey          string        `env:"SETTLE_REDIS_KEY"`
	RedisPasswordFile string        `env:"SETTLE_REDIS_PASSWORD_FILE"`
	Namespace         string        `env:"SETTLE_NAMESPACE" envDefault:"settle"`
	WaitReplicas      int           `env:"SETTLE_WAIT_REPLICAS" envDefault:"0"`
	Config            string        `env:"SETTLE_CONFIG" envDefault:"settle.yaml"`
	HTTPAddr          string        `env:"SETTLE_HTTP_ADDR" envDefault:"127.0.0.1:8470"`
	Token             Secret        `env:"SETTLE_TOKEN"`
	GrantSecrets      []Secret      `env:"SETTLE_GRANT_SECRET"`
	GrantAudience     string        `env:"SETTLE_GRANT_AUDIENCE"`
	CORSOrigins       []string      `env:"SETTLE_CORS_ORIGINS"`
	Concurrency       int           `env:"SETTLE_CONCURRENCY" envDefault:"64"`
	RebuildMemory     Bytes         `env:"SETTLE_REBUILD_MEMORY" envDefault:"128MiB"`
	Lease             time.Duration `env:"SETTLE_LEASE" envDefault:"10s"`
	ShutdownGrace     time.Duration `env:"SETTLE_SHUTDOWN_GRACE" envDefault:"25s"`
	LogLevel          string        `env:"SETTLE_LOG_LEVEL" envDefault:"info"`
	LogFormat         string        `env:"SETTLE_LOG_FORMAT"` // json or console; empty to choose by terminal
}

// Bytes is an amount of memory.
type Bytes int

// A Secret is text that prints and marshals as [redacted]. Convert it to a
// string to use it.
type Secret string

const redacted = "[redacted]"

// Format implements [fmt.Formatter].
func (Secret) Format(f fmt.State, _ rune) { _, _ = f.Write([]byte(redacted)) }

// MarshalText implements [encoding.TextMarshaler].
func (Secret) MarshalText() ([]byte, error) { return []byte(redacted), nil }

// ParseEnv reads the settings from environ, which has the form of [os.Environ].
// An empty variable counts as unset. The error has a line for each fault.
func ParseEnv(environ []string) (Env, error) {
	vars := env.ToMap(environ)
	for name, value := range vars {
		// An env file saved on Windows leaves a CR, and a mounted secret a newline.
		vars[name] = strings.TrimSpace(value)
	}
	e, err := env.ParseAsWithOptions[Env](env.Options{
		Environment: vars,
		FuncMap: map[reflect.Type]env.ParserFunc{
			reflect.TypeFor[time.Duration](): func(s string) (any, error) { return parseDuration(s) },
			reflect.TypeFor[int]():           func(s string) (any, error) { return parseCount(s) },
			reflect.TypeFor[Bytes]():         func(s string) (any, error) { return parseMemory(s) },
		},
	})

	var faults []error
	faulted := map[string]bool{}
	refuse := func(name string, why any) {
		if !faulted[name] {
			faulted[name] = true
			faults = append(faults, fmt.Errorf("%s: %.80q %v", name, vars[name], why))
		}
	}
	all, _ := errors.AsType[env.AggregateError](err)
	for _, err := range all.Errors {
		parse, ok := errors.AsType[env.ParseError](err)
		if !ok {
			return Env{}, err
		}
		// The library names the Go field; the user needs the variable.
		field, _ := reflect.TypeFor[Env]().FieldByName(parse.Name)
		refuse(field.Tag.Get("env"), parse.Err)
	}
	e.tidy()
	e.check(refuse)
	return e, errors.Join(faults...)
}

func (e *Env) tidy() {
	e.RedisMode = strings.ToLower(e.RedisMode)
	e.LogLevel = strings.ToLower(e.LogLevel)
	e.LogFormat = strings.ToLower(e.LogFormat)
	e.GrantSecrets = trimItems(e.GrantSecrets)
	e.CORSOrigins = trimItems(e.CORSOrigins)
	for i, origin := range e.CORSOrigins {
		e.CORSOrigins[i] = strings.TrimSuffix(origin, "/") // as copied from an address bar
	}
}

func trimItems[S ~string](items []S) (kept []S) {
	for _, item := range items {
		if item := strings.TrimSpace(string(item)); item != "" {
			kept = append(kept, S(item))
		}
	}
	return kept
}

// check must not refuse a variable that holds a Secret: refuse shows the value.
func (e *Env) check(refuse func(name string, why any)) {
	oneOf := func(name, value string, known ...string) {
		if value != "" && !slices.Contains(known, value) {
			refuse(name, "is not one of "+strings.Join(known, ", "))
		}
	}
	oneOf("SETTLE_REDIS_MODE", e.RedisMode, "standalone", "sentinel", "cluster")
	oneOf("SETTLE_LOG_LEVEL", e.LogLevel, "trace", "debug", "info", "warn", "error", "disabled")
	oneOf("SETTLE_LOG_FORMAT", e.LogFormat, "json", "console")
	if e.RedisCert != "" && e.RedisKey == "" {
		refuse("SETTLE_REDIS_CERT", "needs SETTLE_REDIS_KEY too")
	}
	if e.RedisKey != "" && e.RedisCert == "" {
		refuse("SETTLE_REDIS_CERT", "is empty, but SETTLE_REDIS_KEY is set; set both")
	}
	if strings.ContainsAny(e.Namespace, "{}") {
		refuse("SETTLE_NAMESPACE", "has a brace, which Redis Cluster reads as a hash tag")
	}
	_, port, err := net.SplitHostPort(e.HTTPAddr)
	if _, portErr := strconv.ParseUint(port, 10, 16); err != nil || portErr != nil {
		refuse("SETTLE_HTTP_ADDR", "is not a host and a port; write 127.0.0.1:8470")
	}
	if e.Concurrency == 0 {
		refuse("SETTLE_CONCURRENCY", "must be at least 1")
	}
	if e.Lease < lease.Shortest {
		refuse("SETTLE_LEASE", "is too short to renew; the least is "+lease.Shortest.String())
	}
}
