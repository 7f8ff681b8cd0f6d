//go:build !short

package monitoring

import (
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
	"github.com/cupo-ratelimit/cupo/examples/internal/stacktest"
)

// The windows are long, so that none turns during a test.
const config = `
default: api
policies:
  api:
    algorithm: first-request
    limits:
      - {name: key, per: key, limit: 10, window: 1h}
      - {name: account, per: account, limit: 100, window: 1h}
  guests:
    auth: none
    match: {paths: [/guests]}
    limits: [{name: user, per: "header:x-user", limit: 1, window: 1h, algorithm: sliding}]
lookup: {url: %q, ttl: 1h, timeout: 5s}
`

// An env is a stack whose keys are in the file, but for "remote", which is looked up.
type env struct {
	*stack.Stack
	t *testing.T
}

func newEnv(t *testing.T, replicas int, keys ...stack.Key) env {
	t.Helper()
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if asked, _ := io.ReadAll(r.Body); !strings.Contains(string(asked), stack.Hash(stack.SecretOf("remote"))) {
			http.NotFound(w, r)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"id": "remote", "account": "far"}`)
	}))
	t.Cleanup(backend.Close)
	return env{t: t, Stack: stacktest.Start(t, stack.Options{
		Config: fmt.Sprintf(config, backend.URL), Keys: stack.KeysYAML(keys...), Replicas: replicas,
	})}
}

// statuses counts replies by their status.
type statuses map[int]int

func (s env) get(path, header, value string) int {
	s.t.Helper()
	return testkit.Get(s.t, s.URL()+path, header, value).Status
}

// expect sends as many requests as want counts. If there are several, it checks
// that Envoy asked every replica.
func (s env) expect(id string, want statuses) {
	s.t.Helper()
	before, got, sent := s.decided(), statuses{}, 0
	for _, count := range want {
		for range count {
			got[s.get("/orders", "X-API-Key", stack.SecretOf(id))]++
			sent++
		}
	}
	if diff := cmp.Diff(want, got); diff != "" {
		s.t.Fatalf("statuses of key %s (-want +got):\n%s", id, diff)
	}
	for i, after := range s.decided() {
		if sent > 1 && after == before[i] {
			s.t.Fatalf("replica %d decided none of %d requests", i, sent)
		}
	}
}

// decided returns how many decisions each replica has made.
func (s env) decided() (counts []float64) {
	for _, replica := range s.Replicas {
		counts = append(counts, stacktest.Metric(s.t, replica, "cupo_decisions_total"))
	}
	return counts
}

func (s env) command(replica int, args ...string) string {
	s.t.Helper()
	out, err := s.Replicas[replica].Command(s.t.Context(), args...)
	testkit.Must(s.t, err)
	return out
}

// used is what cupo usage says of each limit.
func (s env) used(replica int, target ...string) map[string]int {
	s.t.Helper()
	var usage struct {
		Limits []struct {
			Name string
			Used int
		}
	}
	testkit.Must(s.t, json.Unmarshal([]byte(s.command(replica, append([]string{"usage", "--json"}, target...)...)), &usage))
	used := map[string]int{}
	for _, limit := range usage.Limits {
		used[limit.Name] = limit.Used
	}
	return used
}

// awaitMetric waits until a metric has this value on every replica.
func (s env) awaitMetric(name string, want float64, labels ...string) {
	s.t.Helper()
	for _, replica := range s.Replicas {
		stacktest.AwaitMetric(s.t, replica, name, want, labels...)
	}
}
