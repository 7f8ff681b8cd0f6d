//go:build !short

package faults

import (
	"cmp"
	"context"
	_ "embed"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"slices"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/driver"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
	"github.com/cupo-ratelimit/cupo/examples/internal/stacktest"
)

//go:embed testdata/cupo.yaml
var config string

const (
	// longTimeout bounds a wait for something that takes a second or two on a quiet machine.
	longTimeout = time.Minute
	keyCount    = 60
	roomy       = 1_000_000 // that policy's limit
)

func TestMain(m *testing.M) {
	// The tests mostly wait for their servers.
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// key is the id of one of an env's keys, each with an account to itself.
func key(n int) string { return fmt.Sprint("key", n) }

// An env is a stack under test, with a client for each way in.
type env struct {
	*stack.Stack
	t       *testing.T
	direct  []client // by replica
	byEnvoy client
}

// start fills in what the options leave out. Unless they give a timeout, a node
// is down only once its socket closes, as a busy machine can starve memcached.
func start(t *testing.T, o stack.Options) *env {
	t.Helper()
	keys := make([]stack.Key, keyCount)
	for i := range keys {
		keys[i] = stack.NewKey(key(i), fmt.Sprint("account", i))
	}
	o.Config, o.Keys = cmp.Or(o.Config, config), cmp.Or(o.Keys, stack.KeysYAML(keys...))
	o.MemcachedFlags = append([]string{"-t", "4"}, o.MemcachedFlags...)
	if !slices.Contains(o.Flags, "--memcached-timeout") {
		o.Flags = append(o.Flags, "--memcached-timeout", "5m")
	}
	o.Env = append(o.Env, "GORACE=atexit_sleep_ms=0")
	o.Envoy.NoAccessLog = true
	for _, policy := range []string{"local", "allow", "deny", "roomy"} {
		o.Envoy.Routes = append(o.Envoy.Routes, envoytest.Route{Prefix: "/" + policy, Policy: policy})
	}
	s := &env{Stack: stacktest.Start(t, o), t: t}
	for _, r := range s.Replicas {
		s.direct = append(s.direct, clientOf(t, r.Addr))
	}
	s.byEnvoy = client{t, s.askEnvoy}
	return s
}

func startLinked(t *testing.T, o stack.Options) (*env, Links) {
	t.Helper()
	var links Links
	t.Cleanup(links.Close)
	o.Via = links.Via
	s := start(t, o)
	return s, links
}

var httpClient = &http.Client{Transport: &http.Transport{MaxIdleConnsPerHost: 64}}

func (s *env) askEnvoy(ctx context.Context, r driver.Request) (Answer, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodGet, s.URL()+r.Path, nil)
	if err != nil {
		return Answer{}, err
	}
	for _, h := range r.Headers {
		request.Header.Set(h.Name, h.Value)
	}
	response, err := httpClient.Do(request)
	if err != nil {
		return Answer{}, err
	}
	defer response.Body.Close()
	_, err = io.Copy(io.Discard, response.Body)
	return NewAnswer(response.StatusCode, response.Header.Get("RateLimit-Remaining")), err
}

func (s *env) metric(replica int, name string, labels ...string) int {
	s.t.Helper()
	return int(stacktest.Metric(s.t, s.Replicas[replica], name, labels...))
}

// awaitNodes waits until a replica has this many nodes in use.
func (s *env) awaitNodes(replica, up int) {
	s.t.Helper()
	stacktest.AwaitMetric(s.t, s.Replicas[replica], "cupo_memcached_up", float64(up))
}

func (s *env) awaitRefill(replica int) {
	s.t.Helper()
	testkit.Eventually(s.t, "a refill", func() bool { return s.metric(replica, "cupo_refills_total") > 0 })
}

// restartWith starts a replica afresh, with these flags and values set or changed.
func (s *env) restartWith(replica int, flags ...string) {
	s.t.Helper()
	r := s.Replicas[replica]
	for pair := range slices.Chunk(flags, 2) {
		if i := slices.Index(r.Args, pair[0]); i >= 0 {
			r.Args[i+1] = pair[1]
		} else {
			r.Args = append(r.Args, pair...)
		}
	}
	testkit.Must(s.t, r.Restart())
	s.direct[replica] = clientOf(s.t, r.Addr) // the old connection may not know yet that it is dead
}
