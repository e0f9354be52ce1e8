package process

import (
	"errors"
	"fmt"
	"net"
	"net/netip"
	"syscall"

	"github.com/redis/go-redis/v9"

	"github.com/settle/settle/config"
	"github.com/settle/settle/internal/base/embedded"
)

// Embed starts an in-memory Redis where env's URL points, so that other commands
// find it with the same settings. It returns env with the address that it bound.
func Embed(env config.Env) (*embedded.Server, config.Env, error) {
	u, err := redisURL(env)
	if err != nil {
		return nil, env, err
	}
	if u.Scheme != "redis" || u.User != nil || env.RedisMode != "standalone" || env.WaitReplicas > 0 {
		return nil, env, errors.New("--embedded has no TLS, socket, password or replicas; " +
			"unset SETTLE_REDIS_MODE and SETTLE_WAIT_REPLICAS, and write SETTLE_REDIS_URL as redis://127.0.0.1:PORT")
	}
	options, err := redis.ParseURL(u.String())
	if err != nil {
		return nil, env, refusedURL(env, err)
	}
	if !isLoopback(options.Addr) {
		return nil, env, fmt.Errorf("--embedded listens only on loopback, but SETTLE_REDIS_URL names %s; unset it", options.Addr)
	}
	server, err := embedded.Listen(options.Addr)
	if errors.Is(err, syscall.EADDRINUSE) {
		return nil, env, fmt.Errorf("--embedded: %s is taken; if that is a Redis, drop --embedded, or else name a free port in SETTLE_REDIS_URL", options.Addr)
	} else if err != nil {
		return nil, env, fmt.Errorf("--embedded: %w", err)
	}
	u.Host = server.Addr()
	env.RedisURL = config.Secret(u.String())
	return server, env, nil
}

func isLoopback(addr string) bool {
	host, _, _ := net.SplitHostPort(addr)
	ip, err := netip.ParseAddr(host)
	return host == "localhost" || err == nil && ip.IsLoopback()
}
