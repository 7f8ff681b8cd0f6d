//go:build !short

package faults

import (
	"net/http"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

// Each replica is replaced, so the count at the end can only have come from memcached.
func TestARollingRestartUnderLoadFailsNoRequestAndLosesNoCount(t *testing.T) {
	t.Parallel()
	// The drain is twice the default, for an Envoy that is late with its probe.
	s := start(t, stack.Options{Replicas: 2, Flags: []string{"--drain", "4s"}})
	c := startBackgroundLoad(t, 6, func(int) Answer { return s.byEnvoy.ask(get("roomy", key(0))) })
	for _, replica := range s.Replicas {
		c.await(100, http.StatusOK)
		testkit.Must(t, replica.Stop())
		testkit.Must(t, replica.Start())
		testkit.Must(t, s.AwaitHealthy(2))
	}
	c.await(100, http.StatusOK)
	statuses := c.stop()
	if len(statuses) != 1 {
		t.Errorf("statuses are %v, want only 200", statuses)
	}
	s.byEnvoy.wantRemaining("roomy", key(0), roomy-statuses[http.StatusOK])
}

func TestKillingReplicasUnderLoadLosesNoAcknowledgedCount(t *testing.T) {
	t.Parallel()
	const callers = 6
	s := start(t, stack.Options{Replicas: 2})
	c := startBackgroundLoad(t, callers, func(int) Answer { return s.byEnvoy.ask(get("roomy", key(0))) })
	for _, replica := range s.Replicas {
		c.await(100, http.StatusOK)
		replica.Kill()
		testkit.Must(t, s.AwaitHealthy(1))
		testkit.Must(t, replica.Start())
		testkit.Must(t, s.AwaitHealthy(2))
	}
	c.await(100, http.StatusOK)
	statuses := c.stop()
	passed := statuses[http.StatusOK]
	delete(statuses, http.StatusOK)
	delete(statuses, http.StatusServiceUnavailable)
	// Only a request in flight at a kill can be charged without passing.
	if used := roomy - s.byEnvoy.remaining("roomy", key(0)); used < passed || used > passed+2*callers || len(statuses) > 0 {
		t.Errorf("%d passed and %d were charged; other statuses than 200 and 503: %v", passed, used, statuses)
	}
}

func TestACrashBetweenTwoItemsNeverAdmitsTooMany(t *testing.T) {
	t.Parallel()
	const callers, everyone = 12, 400
	s, links := startLinked(t, stack.Options{Replicas: 2, NoEnvoy: true})
	testkit.Must(t, links[0].Slow(10*time.Millisecond, 0)) // so that most of its requests are half way at any moment
	doomed := s.direct[0]
	var passed [callers]int
	c := startBackgroundLoad(t, callers, func(worker int) Answer {
		answer, _ := doomed.within(time.Second, get("two-items", key(worker))) // the kill fails some
		if answer.Status == http.StatusOK {
			passed[worker]++
		}
		return answer
	})
	c.await(30, http.StatusOK)
	s.Replicas[0].Kill()
	statuses := c.stop()

	total := 0
	for worker := range callers {
		for passed[worker] <= 60 && s.direct[1].ask(get("two-items", key(worker))).Status == http.StatusOK {
			passed[worker]++
		}
		if used := 60 - s.direct[1].remaining("two-items", key(worker)); passed[worker] > used {
			t.Errorf("%s passed %d times and was charged %d", key(worker), passed[worker], used)
		}
		total += passed[worker]
	}
	if unanswered := statuses[0] + statuses[http.StatusServiceUnavailable]; total > everyone || total < everyone-unanswered {
		t.Errorf("%d passed a limit of %d, with %d unanswered", total, everyone, unanswered)
	}
}
