//go:build !short

package faults

import (
	"net/http"
	"testing"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

// movers is enough keys that each of two nodes has some of their items, under four policies.
const movers = 10

// eachCounter calls visit for the movers under each algorithm.
func eachCounter(visit func(policy, id string)) {
	for _, policy := range algorithms {
		for i := range movers {
			visit(policy, key(i))
		}
	}
}

// Each change of nodes is waited for on the replica that has the oldest copies, and
// the others get no request meanwhile: they must refill the nodes unasked.
func TestLimitsAreExactWhileANodeIsDownAndAfterItsReturn(t *testing.T) {
	t.Parallel()
	for kind, name := range []string{"killed", "frozen"} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, stack.Options{Replicas: 3, Nodes: 2, NoEnvoy: true, Flags: []string{"--memcached-timeout", silence}})
			left := 60
			spend := func() {
				eachCounter(func(policy, id string) { s.spendInTurn(policy, id, left, left-3) })
				left -= 3
			}
			settle := func(up int) {
				s.awaitNodesOnAll(up)
				eachCounter(func(policy, id string) { s.direct[0].awaitRemaining(policy, id, left) })
			}
			for _, node := range s.Memcached {
				outage := Outages(node, nil)[kind]
				spend()
				testkit.Must(t, outage.Begin())
				settle(1)
				spend()
				testkit.Must(t, outage.End())
				settle(2)
			}
			spend()
			witness := s.addReplica()
			eachCounter(func(policy, id string) { witness.wantRemaining(policy, id, left) })
			if alone, err := s.Metric("cupo_local_decisions_total"); err != nil || alone > 0 {
				t.Errorf("%v requests were decided without a node (%v)", alone, err)
			}
		})
	}
}

// The shadow has an item of its own, so some keys' items are on the other node.
func TestAShadowOnANodeThatIsDownChangesNoAnswer(t *testing.T) {
	t.Parallel()
	s := start(t, stack.Options{Nodes: 2, NoEnvoy: true})
	for round, node := range s.Memcached {
		node.Kill()
		for i := range movers {
			s.direct[0].spends(get("shadowed-deny", key(i)), 60-round, 59-round)
		}
		testkit.Must(t, node.Start())
		s.awaitNodes(0, 2)
	}
}

func TestANodeThatFailsUnderLoadFailsNoRequestAndLosesOnlyWritesInFlight(t *testing.T) {
	t.Parallel()
	const callers = 6
	s := start(t, stack.Options{Replicas: 3, Nodes: 2, NoEnvoy: true})
	c := startBackgroundLoad(t, callers, func(worker int) Answer { return s.direct[worker%3].ask(get("roomy-deny", key(0))) })
	for range 2 {
		for _, node := range s.Memcached {
			c.await(100, http.StatusOK)
			node.Kill()
			s.awaitNodesOnAll(1)
			c.await(100, http.StatusOK)
			testkit.Must(t, node.Start())
			s.awaitNodesOnAll(2)
		}
	}
	statuses := c.stop()
	passed := statuses[http.StatusOK]
	wantStatuses(t, statuses, passed, 0)
	for _, c := range s.direct {
		c.remaining("roomy-deny", key(0)) // which writes back all that it holds
	}
	used := roomy - s.addReplica().remaining("roomy-deny", key(0))
	if t.Logf("%d passed and %d were charged", passed, used); used > passed || used < passed-4*callers {
		t.Error("the books are wrong")
	}
}
