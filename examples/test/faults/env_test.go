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
	"strings"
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
	// silence is the --memcached-timeout of tests in which a node must be found silent, and
	// no other may be. It is longer than a busy machine keeps a process waiting.
	silence = "3s"
)

func TestMain(m *testing.M) {
	// The tests mostly wait for their servers.
	if err := flag.Set("test.parallel", "4"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// key is the id of one of an env's keys. By default, each has an account to itself.
func key(n int) string { return fmt.Sprint("key", n) }

// keysYAML lists the first keys, with this many in each account.
func keysYAML(count, perAccount int) string {
	keys := make([]stack.Key, count)
	for i := range keys {
		keys[i] = stack.NewKey(key(i), fmt.Sprint("account", i/perAccount))
	}
	return stack.KeysYAML(keys...)
}

// An env is a stack under test, with a client for each way in.
type env struct {
	*stack.Stack
	t       *testing.T
	options stack.Options
	direct  []client // by replica
	byEnvoy client
}

// start fills in what the options leave out. Unless they give a timeout, a node
// is down only once its socket closes, as a busy machine can starve memcached.
func start(t *testing.T, o stack.Options) *env {
	t.Helper()
	o.Config, o.Keys = cmp.Or(o.Config, config), cmp.Or(o.Keys, keysYAML(keyCount, 1))
	o.MemcachedFlags = append([]string{"-t", "4"}, o.MemcachedFlags...)
	if !slices.Contains(o.Flags, "--memcached-timeout") {
		o.Flags = append(o.Flags, "--memcached-timeout", "5m")
	}
	o.Env = append(o.Env, "GORACE=atexit_sleep_ms=0")
	if o.NoEnvoy {
		o.Env = append(o.Env, "CUPO_DRAIN=0s")
	}
	o.Envoy.NoAccessLog = true
	for _, policy := range []string{"local", "allow", "deny", "roomy", "three-items"} {
		o.Envoy.Routes = append(o.Envoy.Routes, envoytest.Route{Prefix: "/" + policy, Policy: policy})
	}
	s := &env{Stack: stacktest.Start(t, o), t: t, options: o}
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

// awaitNodesOnAll is awaitNodes for every replica.
func (s *env) awaitNodesOnAll(up int) {
	s.t.Helper()
	for i := range s.Replicas {
		s.awaitNodes(i, up)
	}
}

func (s *env) awaitRefill(replica int) {
	s.t.Helper()
	testkit.Eventually(s.t, "a refill", func() bool { return s.metric(replica, "cupo_refills_total") > 0 })
}

// restartWith kills a replica and starts it afresh, with these flags and values set or changed.
func (s *env) restartWith(replica int, flags ...string) {
	s.t.Helper()
	r := s.Replicas[replica]
	for pair := range slices.Chunk(flags, 2) {
		r.SetFlag(pair[0], pair[1])
	}
	testkit.Must(s.t, r.Restart())
	s.direct[replica] = clientOf(s.t, r.Addr) // the old connection may not know yet that it is dead
}

// redeploy is restartWith after a SIGTERM.
func (s *env) redeploy(replica int, flags ...string) {
	s.t.Helper()
	testkit.Must(s.t, s.Replicas[replica].Stop())
	s.restartWith(replica, flags...)
}

// addReplica starts another replica, with these further flags, and returns its client.
func (s *env) addReplica(flags ...string) client {
	s.t.Helper()
	o := s.options
	o.Via, o.Flags = nil, slices.Concat(o.Flags, flags)
	r, err := s.AddReplica(o)
	testkit.Must(s.t, err)
	s.direct = append(s.direct, clientOf(s.t, r.Addr))
	return s.direct[len(s.direct)-1]
}

// nodeList is a --memcached that names some of the env's nodes.
func (s *env) nodeList(nodes ...int) string {
	addrs := make([]string, len(nodes))
	for i, node := range nodes {
		addrs[i] = s.Memcached[node].Addr
	}
	return strings.Join(addrs, ",")
}

// restartNodes has every node lose all that it holds, at the same time. It returns
// once every replica is using them again.
func (s *env) restartNodes() {
	s.t.Helper()
	for _, node := range s.Memcached {
		node.Kill()
	}
	for _, node := range s.Memcached {
		testkit.Must(s.t, node.Start())
	}
	for _, c := range s.direct {
		c.awaitRemaining("deny", key(0), 60) // which only a new connection can answer
	}
	s.awaitNodesOnAll(len(s.Memcached))
}

// change has a replica block, unblock or reset a key.
func (s *env) change(replica int, action, id string) {
	s.t.Helper()
	_, err := s.Replicas[replica].Post("/api/" + action + "?key=" + id)
	testkit.Must(s.t, err)
}

// spendInTurn is client.spends with each request made of the next replica that is running.
func (s *env) spendInTurn(policy, id string, from, to int) {
	s.t.Helper()
	for left, turn := from, 0; left > to; turn++ {
		if replica := turn % len(s.direct); s.Replicas[replica].Running() {
			s.direct[replica].want(get(policy, id), http.StatusOK, left-1)
			left--
		}
	}
}

// used is the most that a key has used of any limit. Unlike Remaining, it shows an excess.
func (s *env) used(replica int, id string) (most int) {
	s.t.Helper()
	usage, err := s.Replicas[replica].Usage("key=" + id)
	testkit.Must(s.t, err)
	for _, quota := range usage.Limits {
		most = max(most, int(quota.Used))
	}
	return most
}
