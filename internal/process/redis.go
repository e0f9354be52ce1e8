package process

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io/fs"
	"net/url"
	"os"
	"strings"
	"time"

	"github.com/redis/go-redis/v9"
	"github.com/redis/go-redis/v9/maintnotifications"

	"github.com/settle/settle/client"
	"github.com/settle/settle/config"
)

// Every caller retries on its own schedule, so the client gives up quickly: a
// loop asleep in go-redis's backoff would not notice that Redis is back. The URL
// can override each of these.
const (
	dialTimeout     = 2 * time.Second
	dialAttempts    = 1
	maxRetryBackoff = 100 * time.Millisecond
	clusterReload   = 5 * time.Second
)

// NewRedis returns the client that env describes. It does not connect.
func NewRedis(env config.Env) (redis.UniversalClient, error) {
	if _, err := redisURL(env); err != nil {
		return nil, err
	}
	switch env.RedisMode {
	case "sentinel":
		return newSentinel(env)
	case "cluster":
		return newCluster(env)
	}
	return newStandalone(env)
}

// NewClient returns a client with env's namespace and replica count.
func NewClient(rdb redis.UniversalClient, env config.Env) *client.Client {
	return client.New(rdb, client.Namespace(env.Namespace), client.WaitReplicas(env.WaitReplicas))
}

// RedisAddr says where env's Redis is, with no credentials.
func RedisAddr(env config.Env) string {
	u, err := redisURL(env)
	if err != nil {
		return "an invalid URL"
	}
	return cmp.Or(u.Host, u.Path)
}

// redisURL goes ahead of go-redis, whose errors quote the parts that they
// refuse. In a URL whose password lacks escapes, any part may be the password.
func redisURL(env config.Env) (*url.URL, error) {
	raw := string(env.RedisURL)
	if scheme, _, ok := strings.Cut(strings.ToLower(raw), "://"); !ok || scheme != "redis" && scheme != "rediss" && scheme != "unix" {
		return nil, errors.New("SETTLE_REDIS_URL must start with redis://, rediss:// or unix://")
	}
	u, err := url.Parse(raw)
	if err != nil || u.Fragment != "" || u.Scheme != "unix" && strings.Contains(u.Path, "@") || atOutsideCredentials(u) {
		return nil, errors.New("SETTLE_REDIS_URL is not a valid URL; write redis://user:password@host:6379, and percent-encode any of / ? # % @ in the password")
	}
	return u, nil
}

// atOutsideCredentials spots a password that was cut short at a question mark.
func atOutsideCredentials(u *url.URL) bool {
	for pair := range strings.SplitSeq(u.RawQuery, "&") {
		if name, _, _ := strings.Cut(pair, "="); name != "username" && name != "password" && strings.Contains(pair, "@") {
			return true
		}
	}
	return false
}

func refusedURL(env config.Env, err error) error {
	return fmt.Errorf("SETTLE_REDIS_URL, with SETTLE_REDIS_MODE=%s: %s", env.RedisMode, strings.TrimPrefix(err.Error(), "redis: "))
}

// noMaintenance turns off a handshake that only Redis Enterprise answers, and
// that a narrow ACL would log as a denial on every connection.
func noMaintenance() *maintnotifications.Config {
	return &maintnotifications.Config{Mode: maintnotifications.ModeDisabled}
}

func newStandalone(env config.Env) (redis.UniversalClient, error) {
	o, err := redis.ParseURL(string(env.RedisURL))
	if err != nil {
		return nil, refusedURL(env, err)
	}
	if err := loadTLS(o.TLSConfig, env); err != nil {
		return nil, err
	}
	o.ContextTimeoutEnabled, o.MaintNotificationsConfig = true, noMaintenance()
	redialQuickly(&o.DialTimeout, &o.MaxRetryBackoff, &o.DialerRetries)
	o.CredentialsProviderContext = passwordFrom(env, o.Username)
	return redis.NewClient(o), nil
}

func newSentinel(env config.Env) (redis.UniversalClient, error) {
	o, err := redis.ParseFailoverURL(string(env.RedisURL))
	switch {
	case err != nil:
		return nil, refusedURL(env, err)
	case o.MasterName == "":
		return nil, refusedURL(env, errors.New("the master's name is missing; add ?master_name=NAME"))
	case o.ReplicaOnly || o.RouteByLatency || o.RouteRandomly:
		return nil, refusedURL(env, errReplicaReads)
	}
	if err := loadTLS(o.TLSConfig, env); err != nil {
		return nil, err
	}
	o.ContextTimeoutEnabled = true
	redialQuickly(&o.DialTimeout, &o.MaxRetryBackoff, &o.DialerRetries)
	o.CredentialsProviderContext, o.Dialer = passwordFrom(env, o.Username), nodeDialer(o.TLSConfig, o.DialTimeout)
	return redis.NewFailoverClient(o), nil
}

func newCluster(env config.Env) (redis.UniversalClient, error) {
	o, err := redis.ParseClusterURL(string(env.RedisURL))
	switch {
	case err != nil:
		return nil, refusedURL(env, err)
	case o.ReadOnly || o.RouteByLatency || o.RouteRandomly:
		return nil, refusedURL(env, errReplicaReads)
	}
	if err := loadTLS(o.TLSConfig, env); err != nil {
		return nil, err
	}
	o.ContextTimeoutEnabled, o.MaintNotificationsConfig = true, noMaintenance()
	// A dead master sends no MOVED, so only a reload finds its successor.
	o.ClusterStateReloadInterval = clusterReload
	redialQuickly(&o.DialTimeout, &o.MaxRetryBackoff, &o.DialerRetries)
	o.CredentialsProviderContext, o.Dialer = passwordFrom(env, o.Username), nodeDialer(o.TLSConfig, o.DialTimeout)
	return redis.NewClusterClient(o), nil
}

var errReplicaReads = errors.New("a replica may be behind, so Settle reads only from masters; remove the option that routes reads to replicas")

func redialQuickly(timeout, backoff *time.Duration, attempts *int) {
	*timeout = cmp.Or(*timeout, dialTimeout)
	*backoff = cmp.Or(*backoff, maxRetryBackoff)
	*attempts = cmp.Or(*attempts, dialAttempts)
}

// passwordFrom reads the file for each new connection, so that a password can rotate. It returns nil for no file.
func passwordFrom(env config.Env, user string) func(context.Context) (string, string, error) {
	if env.RedisPasswordFile == "" {
		return nil
	}
	return func(context.Context) (string, string, error) {
		password, err := os.ReadFile(env.RedisPasswordFile)
		if pathErr, ok := errors.AsType[*fs.PathError](err); ok { // the path may be the password, by mistake
			return "", "", fmt.Errorf("SETTLE_REDIS_PASSWORD_FILE: %w", pathErr.Err)
		}
		return user, strings.Trim(string(password), "\uFEFF\r\n"), err
	}
}
