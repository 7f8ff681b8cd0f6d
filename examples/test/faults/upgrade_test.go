//go:build !short

package faults

import (
	_ "embed"
	"net/http"
	"slices"
	"sync"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
	"github.com/cupo-ratelimit/cupo/examples/internal/stacktest"
)

//go:embed testdata/upgrade.yaml
var upgradeConfig string

// upgradePolicies are those of upgradeConfig that differ in what they store.
var upgradePolicies = slices.Concat(algorithms, []string{"local", "account", "shadowed", "key-and-header", "address", "header", "global"})

// startFirstRelease starts replicas of the first release, and returns the paths of both binaries.
func startFirstRelease(t *testing.T, replicas, nodes int) (s *env, first, current string) {
	t.Helper()
	first, err := tool.FirstRelease()
	testkit.Must(t, err)
	current, err = stack.Build()
	testkit.Must(t, err)
	return start(t, stack.Options{Binary: first, Config: upgradeConfig, Replicas: replicas, Nodes: nodes, NoEnvoy: true}), first, current
}

// replace stops a replica with SIGTERM, and starts another binary in its place.
func (s *env) replace(replica int, binary string) {
	s.t.Helper()
	s.Replicas[replica].Path = binary
	s.redeploy(replica)
}

// A balancer sends each worker's requests to its own replica, or to the next while that is away.
type balancer struct {
	env *env
	// mu is held for reading by each request, so a replica goes away only when it has none.
	mu   sync.RWMutex
	away int // -1 for none
}

func (b *balancer) ask(worker int, policy, id string) Answer {
	b.mu.RLock()
	defer b.mu.RUnlock()
	replica := worker % len(b.env.direct)
	if replica == b.away {
		replica = (replica + 1) % len(b.env.direct)
	}
	return b.env.direct[replica].ask(get(policy, id))
}

func (b *balancer) setAway(replica int) {
	b.mu.Lock()
	defer b.mu.Unlock()
	b.away = replica
}

// The load's policy is deny, so it would get a 503 for an item that either release could not read.
func TestAnUpgradeAndARollbackUnderLoadKeepEveryCountBlockAndReset(t *testing.T) {
	t.Parallel()
	const replicas = 3
	for name, nodes := range map[string]int{"one node": 1, "two nodes": 2} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s, first, current := startFirstRelease(t, replicas, nodes)
			busy, idle, hot := key(0), key(1), key(2)
			for _, policy := range algorithms {
				s.spendInTurn(policy, idle, 60, 50)
			}
			b := &balancer{env: s, away: -1}
			load := startBackgroundLoad(t, replicas, func(worker int) Answer {
				time.Sleep(5 * time.Millisecond) // to leave some CPU for the restarts
				return b.ask(worker, "roomy-deny", hot)
			})

			left, controls := 60, controlBook{env: s, unused: 3}
			check := func() {
				load.await(50, http.StatusOK)
				for _, policy := range upgradePolicies {
					s.spendInTurn(policy, busy, left, left-replicas)
				}
				left -= replicas
				controls.wantHeld()
				controls.changeOnEach()
			}
			check()
			for _, binary := range []string{current, first} {
				for replica := range replicas {
					b.setAway(replica)
					s.replace(replica, binary)
					b.setAway(-1)
					check()
				}
				for _, policy := range algorithms {
					s.direct[0].wantRemaining(policy, idle, 50)
				}
			}
			controls.wantHeld()

			statuses := load.stop()
			wantStatuses(t, statuses, statuses[http.StatusOK], 0)
			s.direct[0].wantRemaining("roomy-deny", hot, roomy-statuses[http.StatusOK])
		})
	}
}

// A controlBook blocks, unblocks and resets keys, and remembers what should follow.
type controlBook struct {
	env                       *env
	unused                    int // the number of the next key to take
	blocked, unblocked, reset []string
}

// changeOnEach has each replica reset one key and block another. It also lifts the
// oldest block, on another replica than made it.
func (b *controlBook) changeOnEach() {
	s := b.env
	s.t.Helper()
	for replica, c := range s.direct {
		reset, blocked := key(b.unused), key(b.unused+1)
		c.spends(get("local", reset), 60, 59)
		s.change(replica, "reset", reset)
		s.change(replica, "block", blocked)
		b.unused, b.reset, b.blocked = b.unused+2, append(b.reset, reset), append(b.blocked, blocked)
	}
	s.change((len(b.unblocked)+1)%len(s.direct), "unblock", b.blocked[0])
	b.unblocked, b.blocked = append(b.unblocked, b.blocked[0]), b.blocked[1:]
	for _, c := range s.direct { // which knows of the earlier changes once it knows of the last
		c.awaitBlocked(b.blocked[len(b.blocked)-1], true)
		c.awaitBlocked(b.unblocked[len(b.unblocked)-1], false)
	}
}

// wantHeld checks every change so far, on every replica.
func (b *controlBook) wantHeld() {
	b.env.t.Helper()
	for _, c := range b.env.direct {
		for _, id := range b.blocked {
			c.wantBlocked(id)
		}
		for _, id := range slices.Concat(b.unblocked, b.reset) {
			c.wantRemaining("local", id, 60)
		}
	}
}

// Charges made just after a node's restart are recorded in a format that the first release lacks.
func TestAfterAFaultTheFirstReleaseLeavesTheNewOnesItemsAloneAndCountsWithoutThem(t *testing.T) {
	t.Parallel()
	s, first, current := startFirstRelease(t, 2, 1)
	s.replace(1, current)
	s.change(0, "block", key(1))
	s.direct[1].awaitBlocked(key(1), true)
	s.spendInTurn("local", key(0), 60, 50)
	s.direct[0].wantRemaining("local", key(0), 50)

	s.restartNodes()
	s.awaitControlsOn(s.Memcached[0])
	s.direct[1].spends(get("local", key(0)), 50, 40)
	s.direct[1].spends(get("deny", key(0)), 60, 59)

	s.direct[0].spends(get("local", key(0)), 50, 45)
	s.direct[0].want(get("deny", key(0)), http.StatusServiceUnavailable, NoHeader)
	stacktest.AwaitLog(t, s.Replicas[0], "written by a newer cupo")

	// Finishing the upgrade forgets only what the old replica admitted alone. It may have
	// appended its first charge before it saw the format, and then that one is kept.
	s.replace(0, current)
	if left := s.direct[0].remaining("local", key(0)); left != 40 && left != 39 {
		t.Fatalf("%d are left, want 40 or 39", left)
	}

	// After a rollback, that counter is out of reach until memcached drops its item.
	for replica := range s.Replicas {
		s.replace(replica, first)
	}
	for _, c := range s.direct {
		c.spends(get("local", key(0)), 60, 55)
		c.wantBlocked(key(1))
	}
	testkit.Must(t, s.store().FlushAll())
	s.spendInTurn("local", key(0), 55, 50)
	s.spendInTurn("deny", key(0), 60, 55)
}
