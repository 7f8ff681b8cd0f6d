package main

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/counters/memcached"
)

type storeFlags struct {
	Memcached         []string      `placeholder:"HOST:PORT" help:"Required. The memcached nodes, as HOST:PORT or unix:PATH, spelt alike on every replica; or none, to count in this process alone."`
	MemcachedPrefix   string        `default:"cupo" help:"Deployments with different prefixes share no counters."`
	MemcachedTimeout  time.Duration `default:"100ms" help:"How long a node may be silent before it is marked down."`
	MemcachedTLS      bool          `name:"memcached-tls" help:"Connect over TLS."`
	MemcachedCA       string        `name:"memcached-ca" placeholder:"FILE" help:"Trust these authorities instead of the system's. Implies --memcached-tls."`
	MemcachedAuthFile string        `placeholder:"FILE" help:"A file holding USER:PASSWORD, as for memcached -Y."`
	CounterMemory     uint32        `default:"64" placeholder:"MB" help:"Megabytes (default 64) for counters whose subjects clients can invent, such as addresses."`
}

// open returns the limiter, and its pool unless it counts in this process.
func (f *storeFlags) open(log *slog.Logger) (*counters.Limiter, *memcached.Pool, error) {
	options := counters.Options{Log: log, Memory: int64(f.CounterMemory) << 20}
	switch {
	case len(f.Memcached) == 0:
		return nil, nil, errors.New("--memcached is required, as replicas that each counted alone would multiply every limit; " +
			"give HOST:PORT, or none for a single replica")
	case f.CounterMemory == 0:
		return nil, nil, errors.New("--counter-memory must be at least 1")
	case len(f.Memcached) == 1 && strings.EqualFold(f.Memcached[0], "none"):
		log.Info("counting in this process alone: counts are not shared, and end with it")
		return counters.New(options), nil, nil
	}
	pool, err := f.openPool(log)
	if err != nil {
		return nil, nil, err
	}
	options.Store = pool
	return counters.New(options), pool, nil
}

func (f *storeFlags) openPool(log *slog.Logger) (_ *memcached.Pool, err error) {
	options := memcached.Options{Nodes: f.Memcached, Prefix: f.MemcachedPrefix, Timeout: f.MemcachedTimeout, Log: log}
	if f.MemcachedTLS || f.MemcachedCA != "" {
		options.TLS = &tls.Config{}
	}
	if f.MemcachedCA != "" {
		if options.TLS.RootCAs, err = readAuthorities(f.MemcachedCA); err != nil {
			return nil, fmt.Errorf("--memcached-ca: %w", err)
		}
	}
	if f.MemcachedAuthFile != "" {
		if options.User, options.Password, err = readLogin(f.MemcachedAuthFile); err != nil {
			return nil, fmt.Errorf("--memcached-auth-file: %w", err)
		}
	}
	return memcached.Open(options)
}

func readLogin(file string) (user, password string, err error) {
	text, err := os.ReadFile(file)
	if err != nil {
		return "", "", err
	}
	line := strings.TrimSpace(strings.TrimPrefix(string(text), "\ufeff"))
	user, password, _ = strings.Cut(line, ":")
	if user == "" || password == "" || strings.ContainsAny(line, "\r\n") {
		return "", "", fmt.Errorf("%s must be one line, USER:PASSWORD", file)
	}
	return user, password, nil
}
