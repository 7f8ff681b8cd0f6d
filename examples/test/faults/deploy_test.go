//go:build !short

package faults

import (
	"encoding/json"
	"fmt"
	"net/http"
	"net/http/httptest"
	"slices"
	"testing"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

// A rollout replaces one replica with another that has these flags. It calls serve at
// each moment when a different set of replicas is running.
type rollout func(s *env, replica int, serve func(), flags ...string)

func stopThenStart(s *env, replica int, serve func(), flags ...string) {
	testkit.Must(s.t, s.Replicas[replica].Stop())
	serve()
	s.restartWith(replica, flags...)
	serve()
}

func surge(s *env, replica int, serve func(), flags ...string) {
	s.addReplica(flags...)
	serve()
	testkit.Must(s.t, s.Replicas[replica].Stop())
	serve()
}

func TestChangingTheNodesByARollingRestartKeepsCountsBlocksAndResets(t *testing.T) {
	t.Parallel()
	for name, c := range map[string]struct {
		replace  rollout
		from, to []int
	}{
		"one becomes two":               {stopThenStart, []int{0}, []int{0, 1}},
		"one becomes three, by a surge": {surge, []int{0}, []int{0, 1, 2}},
		"three become two":              {stopThenStart, []int{0, 1, 2}, []int{1, 2}},
		"two become one, by a surge":    {surge, []int{0, 1}, []int{1}},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, stack.Options{Nodes: 3, NoEnvoy: true})
			s.restartWith(0, "--memcached", s.nodeList(c.from...))
			s.addReplica("--memcached", s.nodeList(c.from...))
			blocked, reset := key(keyCount-1), key(keyCount-2)
			eachCounter(func(policy, id string) { s.spendInTurn(policy, id, 60, 57) })
			s.spendInTurn("local", reset, 60, 50)
			s.change(0, "reset", reset)
			s.change(0, "block", blocked)
			s.direct[1].awaitBlocked(blocked, true)

			// The movers are idle under the four algorithms, and busy under "local".
			meanwhile := 0
			serve := func() {
				for i, r := range s.Replicas {
					if r.Running() {
						s.direct[i].wantBlocked(blocked)
						wantStatuses(t, askAll(movers, 1, func(n int) Answer { return s.direct[i].ask(get("local", key(n))) }), movers, 0)
						meanwhile++
					}
				}
			}
			serve()
			before := meanwhile
			for replica := range 2 {
				c.replace(s, replica, serve, "--memcached", s.nodeList(c.to...))
			}
			for node := range s.Memcached {
				if !slices.Contains(c.to, node) {
					s.Memcached[node].Kill()
				}
			}

			witness := s.addReplica("--memcached", s.nodeList(c.to...))
			eachCounter(func(policy, id string) { witness.awaitRemaining(policy, id, 57) })
			witness.wantBlocked(blocked)
			witness.wantRemaining("local", reset, 60)
			missed := 0
			for i := range movers {
				used := 60 - witness.remaining("local", key(i))
				if missed += meanwhile - used; used < before || used > meanwhile {
					t.Errorf("%s passed %d times, %d of them before the change, and was charged %d", key(i), meanwhile, before, used)
				}
			}
			t.Logf("%d of the %d charges made during the change were missed", missed, movers*(meanwhile-before))
		})
	}
}

// A lookup backend that knows each of the first keys.
func backendOf(t *testing.T, keys int) (lookup string) {
	ids := map[string]string{}
	for i := range keys {
		ids[stack.Hash(stack.SecretOf(key(i)))] = key(i)
	}
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		var question struct{ SHA256 string }
		if err := json.NewDecoder(r.Body).Decode(&question); err != nil || ids[question.SHA256] == "" {
			http.NotFound(w, r)
			return
		}
		fmt.Fprintf(w, `{"id": %q}`, ids[question.SHA256])
	}))
	t.Cleanup(backend.Close)
	return fmt.Sprintf("lookup: {url: %q, timeout: 10s}\n", backend.URL)
}

// No key makes a request between its spending and the end. The second round shows that
// what a replica adopted, it hands over in its turn.
func TestDeploysAndThenRestartsOfMemcachedLoseNoIdleCount(t *testing.T) {
	t.Parallel()
	for name, o := range map[string]stack.Options{
		"one replica on two nodes":     {Nodes: 2},
		"two replicas, looked-up keys": {Replicas: 2, Keys: stack.KeysYAML(), Config: config + backendOf(t, movers)},
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			o.NoEnvoy = true
			s := start(t, o)
			eachCounter(func(policy, id string) { s.spendInTurn(policy, id, 60, 57) })
			items := len(algorithms) * movers
			for range 2 {
				for i := range s.Replicas {
					s.redeploy(i)
					s.awaitAdoption(i, items)
				}
				s.restartNodes()
				testkit.Eventually(t, "the nodes to be refilled", func() bool { return s.stored(algorithms...) == items })
			}
			witness := s.addReplica()
			eachCounter(func(policy, id string) { witness.wantRemaining(policy, id, 57) })
		})
	}
}

func TestAnEnvoyThatIsStoppedHandsOverTheCountsOfItsModule(t *testing.T) {
	t.Parallel()
	s := start(t, stack.Options{Module: true})
	envoy := s.Replicas[0]
	s.byEnvoy.spends(get("local", key(0)), 60, 50)
	testkit.Must(t, envoy.Stop())
	testkit.Must(t, envoy.Start())
	testkit.Eventually(t, "the item to be adopted", func() bool { return s.metric(0, "cupo_items") > 0 })
	s.byEnvoy.awaitRemaining("roomy", key(0), roomy) // this read queues behind the item's

	testkit.Must(t, s.Memcached[0].Restart())
	s.awaitRefill(0)
	s.byEnvoy.awaitRemaining("local", key(0), 50)
}

// awaitAdoption waits until a new replica has read this many items that it was never asked for.
func (s *env) awaitAdoption(replica, items int) {
	s.t.Helper()
	testkit.Eventually(s.t, "the items to be adopted", func() bool { return s.metric(replica, "cupo_items") >= items })
	// An item is counted from when its read is queued. This read of every node queues behind those.
	s.direct[replica].wantRemaining("roomy", key(0), roomy)
}

// stored counts the different items of these policies on the nodes.
func (s *env) stored(policies ...string) int {
	s.t.Helper()
	var names []string
	for _, node := range s.Memcached {
		for _, policy := range policies {
			names = append(names, itemsOf(s.t, node, policy)...)
		}
	}
	slices.Sort(names)
	return len(slices.Compact(names))
}
