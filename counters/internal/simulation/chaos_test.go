package simulation_test

import (
	"fmt"
	"testing"
	"time"
)

// simulate plays out a seed: traffic with random faults, then calm, then an audit.
func simulate(t *testing.T, seed uint64) *world {
	t.Helper()
	return play(t, seed, drawScenario, func(w *world) {
		lasts := w.scheduleTraffic(requestsPerRun, func() (*replica, []*counter, int64) {
			return pick(w.random, w.running...), pick(w.random, w.byKey[:]...), pick[int64](w.random, 0, 1, 1, 1, 1, 1, 2, 3)
		})
		w.scheduleFaults(lasts)
		w.sleep("the story", lasts)
		w.settle()
		w.calm = true
		w.audit()
	})
}

// scheduleFaults makes each of the scenario's faults happen once or twice.
func (w *world) scheduleFaults(within time.Duration) {
	for _, fault := range []struct {
		name    string
		enabled bool
		cause   func(name string)
	}{
		{"cut", w.Cuts, func(string) { pick(w.random, pick(w.random, w.running...).links...).cut() }},
		{"node freeze", w.NodeFreezes, func(name string) { w.interruptNode(name, false) }},
		{"node restart", w.NodeRestarts, func(name string) { w.interruptNode(name, true) }},
		{"eviction", w.Evictions, w.evict},
		{"replica restart", w.ReplicaRestarts, w.restartReplica},
	} {
		for i := range 1 + w.random.IntN(2) {
			if name := fmt.Sprint(fault.name, " ", i); fault.enabled {
				w.after(name, upTo(w.random, within), func() {
					w.note("%s", name)
					fault.cause(name)
				})
			}
		}
	}
}

func (w *world) interruptNode(name string, losesItems bool) {
	node := pick(w.random, w.nodes...)
	w.fail(node, losesItems)
	w.sleep(name, upTo(w.random, pick(w.random, 5*ms, time.Second)))
	w.revive(node)
}

func (w *world) evict(string) {
	if len(w.items) > 0 {
		w.losses++
		pick(w.random, w.nodes...).Evict(pick(w.random, w.items...))
	}
}

func (w *world) restartReplica(string) {
	i := w.random.IntN(len(w.running))
	w.running[i].kill()
	w.running[i] = w.startReplica(w.nodes)
}

// audit has a new replica read every counter. After a node's return the others have
// refilled it by themselves, but they learn of an eviction only when they are asked.
func (w *world) audit() {
	if w.Evictions {
		for _, r := range w.running {
			w.send("audit by "+r.name, r, w.byKey[0], 0)
		}
	}
	auditor := w.startReplica(w.nodes)
	w.audits = []*request{w.send("audit of key a", auditor, w.byKey[0], 0), w.send("audit of key b", auditor, w.byKey[1], 0)}
}
