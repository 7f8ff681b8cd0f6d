package replica

import (
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"strconv"
	"strings"
	"time"

	"github.com/cupo-ratelimit/cupo/counters/memcached"
	"github.com/cupo-ratelimit/cupo/extauthz/flags"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/address"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/secretfile"
)

// StoreFlags say where the counters are kept.
type StoreFlags struct {
	Memcached         []string      `placeholder:"HOST:PORT" help:"Required. The memcached nodes, as HOST:PORT or unix:PATH, spelt alike on every replica; or none, to count in this process alone."`
	MemcachedPrefix   string        `default:"cupo" help:"Deployments with different prefixes share no counters."`
	MemcachedTimeout  time.Duration `default:"100ms" help:"How long a node may be silent before it is marked down."`
	MemcachedTLS      *bool         `name:"memcached-tls" help:"Connect over TLS."`
	MemcachedCA       string        `name:"memcached-ca" placeholder:"FILE" single:"put all the authorities in one file" help:"Trust these authorities instead of the system's. Implies --memcached-tls."`
	MemcachedAuthFile string        `placeholder:"FILE" single:"all the nodes get the same login" help:"A file holding USER:PASSWORD, as for memcached -Y."`
	State             string        `placeholder:"FILE" single:"there is one for each replica" help:"Keep the counts, blocks and resets in this file, so that with --memcached none they outlive a restart."`
	CounterMemory     megabytes     `default:"64" placeholder:"MB" help:"Megabytes (default 64) for the counters of addresses, header values and looked-up keys."`
}

// maxMegabytes is a terabyte. A larger number was meant as bytes.
const maxMegabytes = 1 << 20

// megabytes is a size, written as a plain decimal number.
type megabytes int64

func (m *megabytes) UnmarshalText(text []byte) error {
	n, err := strconv.ParseInt(string(text), 10, 64)
	if err != nil || n < 1 || n > maxMegabytes {
		return fmt.Errorf("write a number of megabytes with no unit, such as 64: at least 1, and at most %d", maxMegabytes)
	}
	*m = megabytes(n)
	return nil
}

// open returns the memcached pool, or nil for a replica that counts in its own memory.
func (f *StoreFlags) open(given *flags.Sources, log *slog.Logger) (*memcached.Pool, error) {
	switch {
	case len(f.Memcached) == 0:
		return nil, errors.New("--memcached is required, as replicas that each counted alone would multiply every limit; " +
			"give HOST:PORT, or none for a single replica")
	case len(f.Memcached) > 1 || !strings.EqualFold(strings.TrimSpace(f.Memcached[0]), "none"):
		return f.openPool(log)
	}
	// A variable only gets a warning, as an environment may be shared with replicas
	// that have nodes. So do the timeout and --memcached-tls=false, which ask for nothing that is not kept.
	var ignored []string
	for name, typed := range given.WithPrefix("memcached-") {
		if tlsOff := name == "memcached-tls" && !*f.MemcachedTLS; typed && name != "memcached-timeout" && !tlsOff {
			return nil, fmt.Errorf("--%s has no effect with --memcached none; leave it out, or name the nodes", name)
		}
		ignored = append(ignored, "--"+name)
	}
	if len(ignored) > 0 {
		log.Warn("these settings have no effect with --memcached none", "settings", strings.Join(ignored, ", "))
	}
	if f.State == "" {
		log.Info("counting in this process alone: counts are not shared, and end with it unless you add --state FILE")
	} else {
		log.Info("counting in this process alone: counts are not shared", "state", f.State)
	}
	return nil, nil
}

func (f *StoreFlags) openPool(log *slog.Logger) (_ *memcached.Pool, err error) {
	overTLS := f.MemcachedCA != ""
	if f.MemcachedTLS != nil {
		if overTLS && !*f.MemcachedTLS {
			return nil, errors.New("--memcached-ca needs TLS, which --memcached-tls=false turns off; leave out one of them")
		}
		overTLS = *f.MemcachedTLS
	}
	if f.MemcachedTimeout < time.Millisecond {
		return nil, errors.New("--memcached-timeout must be at least 1ms, and can't be turned off; the default is 100ms")
	}
	if err := checkNodes(f.Memcached, overTLS); err != nil {
		return nil, err
	}
	options := memcached.Options{Nodes: f.Memcached, Dial: address.Dial, Prefix: f.MemcachedPrefix, Timeout: f.MemcachedTimeout, Log: log}
	if overTLS {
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
	line, err := secretfile.Read(file)
	if err != nil {
		return "", "", fmt.Errorf("%w; write USER:PASSWORD in it", err)
	}
	user, password, _ = strings.Cut(line, ":")
	if user == "" || password == "" {
		return "", "", fmt.Errorf("%s must be one line, USER:PASSWORD", file)
	}
	if strings.Contains(line, " ") {
		return "", "", fmt.Errorf("%s has a space in the user or the password, which memcached's sign-in can't carry; remove it", file)
	}
	return user, password, nil
}
