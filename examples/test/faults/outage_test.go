//go:build !short

package faults

import (
	"net/http"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
	"github.com/cupo-ratelimit/cupo/examples/internal/stacktest"
)

// shortTimeout lets a test see a silent node marked down. Replies that take
// slowNode are late by it, but come.
const shortTimeout, slowNode = "400ms", 250 * time.Millisecond

func TestInEveryOutageEachRuleHoldsKeysAreCheckedAndNoCountIsLostOrDoubled(t *testing.T) {
	t.Parallel()
	s, links := startLinked(t, stack.Options{Flags: []string{"--memcached-timeout", shortTimeout}})
	for i, outage := range Outages(s.Memcached[0], links, slowNode) {
		t.Log("the node is", outage.Name)
		c, id := s.byEnvoy, key(i)
		s.awaitNodes(0, 1)
		c.spends(get("local", id), 60, 50)

		testkit.Must(t, outage.Begin())
		c.spends(get("local", id), 50, 30)
		s.awaitNodes(0, 0)
		c.want(get("allow", id), http.StatusOK, NoHeader)
		c.want(get("deny", id), http.StatusServiceUnavailable, NoHeader)
		for _, policy := range []string{"local", "allow", "deny"} {
			c.want(get(policy, "made-up"), http.StatusUnauthorized, NoHeader)
		}
		c.hasLeft(get("local", key(10+i)), 60)

		refills := s.metric(0, "cupo_refills_total")
		testkit.Must(t, outage.End())
		testkit.Eventually(t, "both keys to be written back", func() bool { return s.metric(0, "cupo_refills_total") >= refills+2 })
		testkit.Eventually(t, "deny to read the node again", func() bool { return c.remaining("deny", id) == 60 })
	}

	// A new process knows only what memcached holds.
	s.restartWith(0, "--memcached-timeout", "5m")
	for i := range Outages(s.Memcached[0], links, slowNode) {
		s.direct[0].wantRemaining("local", key(i), 30)
		s.direct[0].wantRemaining("local", key(10+i), 0)
	}
}

// With a timeout for each, these requests would take 200 s.
func TestOnlyTheFirstRequestsWaitForASilentNode(t *testing.T) {
	t.Parallel()
	s := start(t, stack.Options{NoEnvoy: true, Flags: []string{"--memcached-timeout", "1s"}})
	s.awaitNodes(0, 1)
	testkit.Must(t, s.Memcached[0].Freeze())
	began := time.Now()
	for left := roomy - 1; left >= roomy-200; left-- {
		if s.direct[0].want(get("roomy", key(0)), http.StatusOK, left); time.Since(began) > 30*time.Second {
			t.Fatalf("%d requests took %s", roomy-left, time.Since(began))
		}
	}
	stacktest.AwaitLog(t, s.Replicas[0], "memcached node is down")
}

func TestCutOffReplicasAdmitWhatEachLastSawAndTheHighestCountRemains(t *testing.T) {
	t.Parallel()
	s, links := startLinked(t, stack.Options{Replicas: 3, NoEnvoy: true})
	some, all := get("local", key(0)), get("local", key(1))
	for i, c := range s.direct {
		c.spends(some, 60-10*i, 50-10*i)
		c.spends(all, 60-10*i, 50-10*i)
	}
	for i := range 2 {
		links[i].proxy.Stop()
		s.awaitNodes(i, 0)
	}
	s.direct[0].spends(some, 50, 15)
	s.direct[1].spends(some, 40, 20)
	s.direct[2].spends(some, 30, 25)
	for i, c := range s.direct {
		c.hasLeft(all, 50-10*i)
	}

	for i := range 2 {
		testkit.Must(t, links[i].proxy.Start())
		s.awaitNodes(i, 1)
	}
	s.awaitRefill(0)
	for _, c := range s.direct {
		c.wantRemaining("local", key(0), 15)
		c.hasLeft(all, 0)
	}
}

func TestCupoStartsWithMemcachedDownAndSharesItsCountsOnceItIsUp(t *testing.T) {
	t.Parallel()
	s := start(t, stack.Options{})
	s.Memcached[0].Kill()
	s.restartWith(0)
	stacktest.AwaitLog(t, s.Replicas[0], "memcached node is down")
	testkit.Eventually(t, "Envoy to use the replica", func() bool { return s.byEnvoy.remaining("local", key(0)) == 60 })
	s.byEnvoy.spends(get("local", key(0)), 60, 20)

	testkit.Must(t, s.Memcached[0].Start())
	s.awaitRefill(0)
	s.restartWith(0)
	s.direct[0].hasLeft(get("local", key(0)), 20)
}

func TestInALongOutageEachLaterWindowAdmitsTheLimit(t *testing.T) {
	t.Parallel()
	s := start(t, stack.Options{NoEnvoy: true})
	s.Memcached[0].Kill()
	wantWindows(t, 3, time.Second, 0, get("second", key(0)), s.direct...)
}

// The replica wakes to find its commands long overdue, and their replies in the socket.
func TestAReplicaThatWasStalledDoesNotBlameItsNode(t *testing.T) {
	t.Parallel()
	s := start(t, stack.Options{NoEnvoy: true, Flags: []string{"--memcached-timeout", "1s"}})
	s.awaitNodes(0, 1)
	c := startBackgroundLoad(t, 16, func(worker int) Answer { return s.direct[0].ask(get("roomy", key(worker))) })
	for range 2 {
		c.await(100, http.StatusOK)
		testkit.Must(t, s.Replicas[0].Freeze())
		time.Sleep(1200 * time.Millisecond) // the fault itself: longer than the timeout
		testkit.Must(t, s.Replicas[0].Thaw())
	}
	c.await(100, http.StatusOK)
	if statuses, local := c.stop(), s.metric(0, "cupo_local_decisions_total"); len(statuses) != 1 || local != 0 {
		t.Errorf("statuses are %v, with %d decided without the node\n%s", statuses, local, s.Replicas[0].Log())
	}
}
