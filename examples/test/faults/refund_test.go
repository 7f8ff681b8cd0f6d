//go:build !short

package faults

import (
	"net/http"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

// A request writes its three items one after another, so none can finish in time.
func TestCallsThatTheCallerGaveUpOnAreRefunded(t *testing.T) {
	t.Parallel()
	const latency, patience = 100 * time.Millisecond, 250 * time.Millisecond
	s, links := startLinked(t, stack.Options{Envoy: envoytest.Options{Timeout: patience}})
	r, left := get("three-items", key(0)), 60
	for name, giveUp := range map[string]func(n int) Answer{
		"Envoy": func(int) Answer { return s.byEnvoy.ask(r) },
		// These deadlines pass while the first, second or third item is being written.
		"a gRPC client": func(n int) Answer {
			answer, _ := s.direct[0].within(patience-time.Duration(n%3)*latency, r)
			return answer
		},
	} {
		// Requests that follow each other leave the replica able to write without reading first.
		s.direct[0].spends(r, left, left-5)
		left -= 5
		commits := s.metric(0, "cupo_commits_total")
		testkit.Must(t, links[0].Slow(latency, 0))
		testkit.Eventually(t, "charges and refunds to be written for "+name, func() bool {
			if statuses := askAll(6, 2, giveUp); statuses[http.StatusOK] > 0 {
				t.Fatalf("%s got %v, sooner than the node can answer", name, statuses)
			}
			return s.metric(0, "cupo_commits_total") >= commits+6
		})
		s.direct[0].awaitRemaining("three-items", key(0), left) // which is the least that any limit has
		links[0].Restore()
	}
	s.restartWith(0)
	s.direct[0].hasLeft(r, left)
}
