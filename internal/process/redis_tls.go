package process

import (
	"context"
	"crypto/tls"
	"crypto/x509"
	"errors"
	"fmt"
	"net"
	"os"
	"strings"
	"time"

	"github.com/settle/settle/config"
)

// loadTLS adds env's PEM files to c, which is nil unless the URL is rediss://.
func loadTLS(c *tls.Config, env config.Env) error {
	if c == nil && env.RedisCA+env.RedisCert != "" {
		return errors.New("SETTLE_REDIS_CA or SETTLE_REDIS_CERT is set, but SETTLE_REDIS_URL does not use TLS; start it with rediss://")
	}
	if env.RedisCA != "" {
		pem, err := readPEM("SETTLE_REDIS_CA", env.RedisCA)
		if err != nil {
			return err
		}
		c.RootCAs = x509.NewCertPool()
		if !c.RootCAs.AppendCertsFromPEM(pem) {
			return fmt.Errorf("SETTLE_REDIS_CA: %s holds no PEM certificate", env.RedisCA)
		}
	}
	if env.RedisCert != "" {
		// Read at each handshake, so that a renewed certificate needs no restart.
		c.GetClientCertificate = func(*tls.CertificateRequestInfo) (*tls.Certificate, error) { return clientCertificate(env) }
		_, err := clientCertificate(env)
		return err
	}
	return nil
}

func clientCertificate(env config.Env) (*tls.Certificate, error) {
	cert, certErr := readPEM("SETTLE_REDIS_CERT", env.RedisCert)
	key, keyErr := readPEM("SETTLE_REDIS_KEY", env.RedisKey)
	if err := errors.Join(certErr, keyErr); err != nil {
		return nil, err
	}
	pair, err := tls.X509KeyPair(cert, key)
	if err != nil {
		return nil, fmt.Errorf("SETTLE_REDIS_CERT and SETTLE_REDIS_KEY: %w", err)
	}
	return &pair, nil
}

func readPEM(variable, path string) ([]byte, error) {
	if strings.Contains(path, "-----BEGIN") { // the error of ReadFile would print the key
		return nil, fmt.Errorf("%s holds PEM text; give the path of a file", variable)
	}
	pem, err := os.ReadFile(path)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", variable, err)
	}
	return pem, nil
}

// nodeDialer verifies each node of a Cluster or of Sentinel by its own name; go-redis would
// ask all for the URL's. That one is accepted too, as where nodes are announced by their
// addresses and share a certificate. It returns nil without TLS.
func nodeDialer(c *tls.Config, timeout time.Duration) func(ctx context.Context, network, addr string) (net.Conn, error) {
	if c == nil || c.InsecureSkipVerify {
		return nil
	}
	return func(ctx context.Context, network, addr string) (net.Conn, error) {
		host, _, _ := net.SplitHostPort(addr)
		own := c.Clone()
		if net.ParseIP(host) == nil {
			own.ServerName = host
		}
		own.InsecureSkipVerify = true // VerifyConnection does it instead
		own.VerifyConnection = func(state tls.ConnectionState) error {
			opts := x509.VerifyOptions{Roots: c.RootCAs, Intermediates: x509.NewCertPool(), DNSName: host}
			leaf := state.PeerCertificates[0]
			for _, intermediate := range state.PeerCertificates[1:] {
				opts.Intermediates.AddCert(intermediate)
			}
			if leaf.VerifyHostname(c.ServerName) == nil {
				opts.DNSName = c.ServerName
			}
			_, err := leaf.Verify(opts)
			return err
		}
		return (&tls.Dialer{NetDialer: &net.Dialer{Timeout: timeout}, Config: own}).DialContext(ctx, network, addr)
	}
}
