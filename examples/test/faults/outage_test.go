//go:build !short

package faults

import (
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
	"github.com/cupo-ratelimit/cupo/examples/internal/stacktest"
)

// shortTimeout lets a test soon see its one node marked down.
const shortTimeout = "400ms"

func TestInEveryOutageEachRuleHoldsKeysAreCheckedAndNoCountIsLostOrDoubled(t *testing.T) {
	t.Parallel()
	s, links := startLinked(t, stack.Options{Flags: []string{"--memcached-timeout", shortTimeout}})
	for i, outage := range Outages(s.Memcached[0], links) {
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
	for i := range Outages(s.Memcached[0], links) {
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

func TestWhatCutOffReplicasAdmitIsAddedToWhatTheOthersDid(t *testing.T) {
	t.Parallel()
	s, links := startLinked(t, stack.Options{Replicas: 3, NoEnvoy: true})
	for _, policy := range algorithms {
		s.spendInTurn(policy, key(0), 60, 30)
	}
	for i := range 2 {
		links[i].proxy.Stop()
		s.awaitNodes(i, 0)
	}
	for _, policy := range algorithms {
		wantStatuses(t, askAll(15, 1, func(n int) Answer { return s.direct[n%3].ask(get(policy, key(0))) }), 15, 0)
	}

	for i := range 2 {
		testkit.Must(t, links[i].proxy.Start())
	}
	for _, policy := range algorithms {
		s.direct[2].awaitRemaining(policy, key(0), 15)
		s.spendInTurn(policy, key(0), 15, 0)
	}
}

func TestWithNoNodeLeftEachReplicaTakesItsShareAndTheBooksThenHoldTheSum(t *testing.T) {
	t.Parallel()
	const limit, before, during = 300, 40, 200
	s := start(t, stack.Options{Replicas: 4, Nodes: 2, NoEnvoy: true, Flags: []string{"--memcached-timeout", silence}})
	modest, greedy, loyal, unseen := get("three-hundred", key(0)), get("three-hundred", key(1)), get("three-hundred", key(2)), get("local", key(3))
	s.spendInTurn("three-hundred", key(0), limit, limit-before)
	s.spendInTurn("three-hundred", key(1), limit, limit-before)
	s.direct[0].spends(loyal, limit, limit-before)

	for _, node := range s.Memcached {
		testkit.Must(t, node.Freeze())
	}
	s.awaitNodesOnAll(0)
	wantStatuses(t, askAll(during, 8, func(n int) Answer { return s.direct[n%4].ask(modest) }), during, 0)
	s.direct[0].hasLeft(loyal, limit-before)
	passed := before
	for _, c := range s.direct {
		passed += c.drain(greedy)
		c.hasLeft(unseen, 60)
	}
	if t.Logf("the greedy key passed %d times", passed); passed < limit*3/4 || passed > limit*3/2 {
		t.Errorf("the greedy key passed %d times, under a limit of %d", passed, limit)
	}

	for _, node := range s.Memcached {
		testkit.Must(t, node.Thaw())
	}
	witness := s.addReplica()
	witness.awaitRemaining("three-hundred", key(0), limit-before-during)
	for id, used := range map[string]int{key(1): passed, key(2): limit, key(3): 4 * 60} {
		testkit.Eventually(t, fmt.Sprint(id, " to have used ", used), func() bool { return s.used(4, id) == used })
	}
	s.awaitNodesOnAll(2)
	s.spendInTurn("three-hundred", key(0), limit-before-during, 0)
}

// The node takes over a quarter of the timeout to answer, as it would at 40 ms with the default.
func TestASlowNodeIsWaitedFor(t *testing.T) {
	t.Parallel()
	s, links := startLinked(t, stack.Options{Replicas: 3, NoEnvoy: true, Flags: []string{"--memcached-timeout", silence}})
	testkit.Must(t, links.Late(800*time.Millisecond).Begin())
	wantStatuses(t, askAll(150, 75, func(n int) Answer { return s.direct[n%3].ask(get("local", key(0))) }), 60, 90)
	s.wantNoNodeWasDown()
}

func (s *env) wantNoNodeWasDown() {
	s.t.Helper()
	for i, r := range s.Replicas {
		if strings.Contains(r.Log(), "node is down") {
			s.t.Errorf("replica %d took a node to be down", i)
		}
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
