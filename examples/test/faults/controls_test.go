//go:build !short

package faults

import (
	"testing"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

// awaitControlsOn waits until a node that was empty has the item of blocks and resets.
func (s *env) awaitControlsOn(node *tool.Memcached) {
	s.t.Helper()
	store := s.storeAt(node)
	testkit.Eventually(s.t, "the node to get the blocks and resets", func() bool {
		_, err := store.Get("cupo:marks")
		return err == nil
	})
}

// The one replica is killed each time, so only the nodes can tell its successor.
func TestAReplicaThatStartsWhileANodeIsDownKnowsTheBlocksAndResets(t *testing.T) {
	t.Parallel()
	s := start(t, stack.Options{Nodes: 3, NoEnvoy: true})
	s.change(0, "block", key(0))
	for i := range movers {
		s.direct[0].spends(get("local", key(1+i)), 60, 59)
		s.change(0, "reset", key(1+i))
	}
	for _, node := range s.Memcached {
		s.Replicas[0].Kill()
		node.Kill()
		s.restartWith(0)
		s.direct[0].wantBlocked(key(0))
		for i := range movers {
			s.direct[0].wantRemaining("local", key(1+i), 60)
		}
		testkit.Must(t, node.Start())
		s.awaitControlsOn(node)
	}
}

func TestABlockMadeWithNoNodeLeftHoldsOnItsReplicaAndThenSpreads(t *testing.T) {
	t.Parallel()
	s := start(t, stack.Options{Replicas: 2, NoEnvoy: true})
	s.change(1, "block", key(0))
	s.Memcached[0].Kill()
	if _, err := s.Replicas[0].Post("/api/block?key=" + key(1)); err == nil {
		t.Error("a block that no node has was reported as done")
	}
	s.direct[0].wantBlocked(key(1))

	testkit.Must(t, s.Memcached[0].Start())
	for _, c := range s.direct {
		c.awaitBlocked(key(0), true)
		c.awaitBlocked(key(1), true)
	}
}

func TestThousandsOfResetsAllHold(t *testing.T) {
	t.Parallel()
	const keys, perAccount, atOnce = 2500, 10, 8
	s := start(t, stack.Options{NoEnvoy: true, Keys: keysYAML(keys, perAccount)})
	spendOnEach := func() {
		wantStatuses(t, askAll(keys, atOnce, func(n int) Answer { return s.direct[0].ask(get("once", key(n))) }), keys, 0)
	}
	spendOnEach()
	s.direct[0].hasLeft(get("once", key(0)), 0)
	for n := range keys {
		s.change(0, "reset", key(n))
	}
	s.restartWith(0)
	spendOnEach()
}
