// Package stack runs cupo as it is deployed, on loopback: real memcached nodes,
// replicas of the built binary, a real Envoy on the shipped envoy.yaml, and a
// small API behind it. Each server is a tool.Process, which can be signalled,
// frozen, killed and started again on the same address.
package stack

import (
	"cmp"
	"context"
	"crypto/rand"
	"errors"
	"fmt"
	"net/http"
	"net/http/httptest"
	"os"
	"path/filepath"
	"strings"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
)

// The files that Start writes in Stack.Dir, where every cupo command runs.
const (
	ConfigFile = "cupo.yaml"
	KeysFile   = "keys.yaml"
	TokenFile  = "admin.token"
)

// Options describe a stack. With only Keys set, it is one replica serving the
// shipped policies, on one memcached, behind Envoy.
type Options struct {
	Config string // the text of cupo.yaml; empty for no --config
	Keys   string // the text of keys.yaml (see KeysYAML); empty for no --keys
	// Files are further files to write, by their paths within Dir.
	Files map[string]string
	// Dir holds the files and logs. By default it is temporary, and Close removes it.
	Dir string

	// Module makes each replica an Envoy with cupo inside it. No other Envoy is started.
	Module bool

	Binary   string   // by default, what Build returns
	Replicas int      // by default 1
	Flags    []string // added to cupo serve; they win over those set here
	Env      []string // NAME=value, for the replicas

	InProcess      bool // start no memcached: --memcached none
	Nodes          int  // of memcached, by default 1
	MemcachedFlags []string
	// Via returns the address by which a replica is to reach a node, such as that
	// of a fault proxy. Accounts are placed by these names, so with several
	// nodes all replicas must be given the same ones.
	Via func(replica int, node string) (string, error)

	NoEnvoy bool
	// Envoy's replicas are filled in, and so is its upstream unless one is given.
	Envoy envoytest.Options
	// Upstream is the API, served from this process. By default it is Echo.
	Upstream http.Handler
}

// A Stack is running servers. Close it when done.
type Stack struct {
	Dir        string
	Binary     string
	AdminToken string
	Memcached  []*tool.Memcached
	Replicas   []*Replica
	Envoy      *envoytest.Envoy   // the first of Envoys; nil with NoEnvoy
	Envoys     []*envoytest.Envoy // with Module, one for each replica

	upstream  *httptest.Server
	temporary bool
}

// Start starts a stack, and returns when it is ready for requests.
func Start(o Options) (*Stack, error) {
	s := &Stack{AdminToken: rand.Text(), temporary: o.Dir == ""}
	if o.Envoy.Upstream == "" && !o.NoEnvoy {
		if o.Upstream == nil {
			o.Upstream = http.HandlerFunc(Echo)
		}
		s.upstream = httptest.NewServer(o.Upstream)
		o.Envoy.Upstream = s.upstream.Listener.Addr().String()
	}
	for _, step := range []func(Options) error{s.findBinary, s.writeFiles, s.startMemcached, s.startReplicas, s.startEnvoy} {
		if err := step(o); err != nil {
			return nil, errors.Join(err, s.Close())
		}
	}
	return s, nil
}

func (s *Stack) findBinary(o Options) (err error) {
	if o.Binary == "" {
		s.Binary, err = Build()
	} else {
		s.Binary, err = filepath.Abs(o.Binary)
	}
	return err
}

func (s *Stack) writeFiles(o Options) (err error) {
	if s.temporary {
		s.Dir, err = os.MkdirTemp("", "cupo-stack-")
	} else {
		s.Dir, err = filepath.Abs(o.Dir)
	}
	if err != nil {
		return err
	}
	errs := []error{s.WriteFile(TokenFile, s.AdminToken)}
	if o.Config != "" {
		errs = append(errs, s.WriteFile(ConfigFile, o.Config))
	}
	if o.Keys != "" {
		errs = append(errs, s.WriteFile(KeysFile, o.Keys))
	}
	for name, text := range o.Files {
		errs = append(errs, s.WriteFile(name, text))
	}
	return errors.Join(errs...)
}

func (s *Stack) startMemcached(o Options) error {
	if o.InProcess {
		return nil
	}
	for range cmp.Or(o.Nodes, 1) {
		node, err := tool.StartMemcached(s.Dir, o.MemcachedFlags...)
		if err != nil {
			return err
		}
		s.Memcached = append(s.Memcached, node)
	}
	return nil
}

func (s *Stack) startEnvoy(o Options) (err error) {
	if o.NoEnvoy || o.Module {
		return nil
	}
	o.Envoy.Cupo = nil
	for _, replica := range s.Replicas {
		o.Envoy.Cupo = append(o.Envoy.Cupo, replica.Addr)
	}
	if s.Envoy, err = envoytest.Start(s.Dir, o.Envoy); err != nil {
		return err
	}
	s.Envoys = append(s.Envoys, s.Envoy)
	return s.AwaitHealthy(len(s.Replicas))
}

// Balance puts a load balancer in front of a stack of modules, and makes it the
// stack's Envoy. It sends each request to a healthy replica.
func (s *Stack) Balance() error {
	return s.startEnvoy(Options{Envoy: envoytest.Options{NoAccessLog: true, Edits: []envoytest.Edit{
		envoytest.Remove(envoytest.Filters + "/cupo"),
		envoytest.Set(envoytest.Routes, "[{match: {prefix: /}, route: {cluster: cupo, timeout: 2s}}]"),
		envoytest.Remove(envoytest.Clusters + "/cupo/health_checks/0/grpc_health_check"),
		envoytest.Set(envoytest.Clusters+"/cupo/health_checks/0/tcp_health_check", "{}"),
	}}})
}

// AwaitHealthy waits until Envoy sends requests to exactly n replicas.
func (s *Stack) AwaitHealthy(n int) error {
	for deadline := time.Now().Add(time.Minute); ; time.Sleep(20 * time.Millisecond) {
		healthy, err := s.Envoy.Stat("cluster.cupo.membership_healthy")
		if err != nil || healthy == int64(n) {
			return err
		}
		if time.Now().After(deadline) {
			return fmt.Errorf("envoy finds %d replicas healthy, not %d: %w", healthy, n, context.DeadlineExceeded)
		}
	}
}

// Metric returns the sum of Replica.Metric over the replicas.
func (s *Stack) Metric(name string, labels ...string) (sum float64, err error) {
	for _, replica := range s.Replicas {
		value, err := replica.Metric(name, labels...)
		if err != nil {
			return 0, err
		}
		sum += value
	}
	return sum, nil
}

// URL returns the base of the URLs that clients use, with no slash at the end.
func (s *Stack) URL() string { return s.Envoy.URL() }

// Path returns the full path of a file in Dir.
func (s *Stack) Path(name string) string { return filepath.Join(s.Dir, name) }

// WriteFile writes a file in Dir, in place, making its folder if need be.
func (s *Stack) WriteFile(name, text string) error {
	if err := os.MkdirAll(filepath.Dir(s.Path(name)), 0o750); err != nil {
		return err
	}
	return os.WriteFile(s.Path(name), []byte(text), 0o600)
}

// Close kills every server. The error tells of a replica that had crashed, or
// in which the race detector had found a race.
func (s *Stack) Close() error {
	var errs []error
	for _, proxy := range s.Envoys {
		proxy.Kill()
	}
	if s.upstream != nil {
		s.upstream.Close()
	}
	for _, replica := range s.Replicas {
		replica.Kill()
		errs = append(errs, replica.Stop())
		if _, report, found := strings.Cut(replica.Log(), "WARNING: DATA RACE"); found {
			errs = append(errs, fmt.Errorf("a data race in cupo:%s", report))
		}
	}
	for _, node := range s.Memcached {
		node.Kill()
	}
	if s.temporary {
		errs = append(errs, os.RemoveAll(s.Dir))
	}
	return errors.Join(errs...)
}
