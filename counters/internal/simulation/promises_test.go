package simulation_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/counters/memstore"
)

// quota is the limit of each key in these stories. The account's is never reached.
const quota = 120

// promise plays a story on several seeds, with a day's window and no faults but its own.
func promise(t *testing.T, nodes []int, story func(*testing.T, *world)) {
	t.Helper()
	first, last := uint64(1), *seedCount/20
	if *onlySeed != 0 {
		first, last = *onlySeed, *onlySeed
	} else if testing.Short() {
		last = 3
	}
	for seed := first; seed <= last && !t.Failed(); seed++ {
		w := play(t, seed, func(random *rand.Rand) scenario {
			return scenario{
				Replicas: pick(random, 2, 3, 4), Nodes: pick(random, nodes...), Algorithm: drawAlgorithm(random),
				Window: day, Limit: quota * 3 / 2, Deadline: day, ReorderingProxy: random.IntN(4) == 0,
			}
		}, func(w *world) {
			for _, key := range w.byKey {
				key[1].charge.Limit = 100 * quota
			}
			story(t, w)
			w.settle()
		})
		if *onlySeed != 0 {
			t.Log(strings.Join(w.trace, "\n"))
		}
		if t.Failed() {
			t.Errorf("seed %d broke a promise, in %+v", seed, w.scenario)
		}
	}
}

// offer sends requests for a key to some replicas in turn, and waits for the answers.
func (w *world) offer(requests, key int, to ...*replica) {
	turn := 0
	lasts := w.scheduleTraffic(requests, func() (*replica, []*counter, int64) {
		turn++
		return to[turn%len(to)], w.byKey[key], 1
	})
	w.sleep("the story", lasts)
	w.settle()
}

func (w *world) admitted(key int) (sum int64) {
	for _, r := range w.requests {
		if r.passed() && r.counters[0] == w.byKey[key][0] {
			sum += r.cost
		}
	}
	return sum
}

// pause lets the replicas poll, reconnect and refill.
func (w *world) pause() {
	w.sleep("the story", time.Second)
	w.settle()
}

func wantAdmitted(t *testing.T, w *world, key int, least, most int64) {
	t.Helper()
	if got := w.admitted(key); got < least || got > most {
		t.Errorf("key %d was admitted %d times, want %d to %d", key, got, least, most)
	}
}

// wantBooksRight has a new replica read each key's counter.
func wantBooksRight(t *testing.T, w *world) {
	t.Helper()
	auditor := w.startReplica(w.nodes)
	for key := range w.byKey {
		if got := w.send(fmt.Sprint("audit of key ", key), auditor, w.byKey[key], 0).charges[0].Result.Used; got != w.admitted(key) {
			t.Errorf("key %d was admitted %d times, and the books hold %d", key, w.admitted(key), got)
		}
	}
}

// deploy replaces each replica with one on the given nodes, and calls between after each.
func deploy(t *testing.T, w *world, nodes []*memstore.Server, between func()) {
	t.Helper()
	startFirst := w.random.IntN(2) == 0
	for i, old := range slices.Clone(w.running) {
		if startFirst {
			w.running[i] = w.startReplica(nodes)
			between()
		}
		if err := old.stop(); err != nil {
			t.Errorf("%s: %v", old.name, err)
		}
		if !startFirst {
			w.running[i] = w.startReplica(nodes)
		}
		w.pause()
		between()
	}
	w.nodes = nodes
}

func TestALimitStaysExactWhileANodeIsDownAndAfterItsReturn(t *testing.T) {
	promise(t, []int{2, 3}, func(t *testing.T, w *world) {
		w.Fallback = pick(w.random, counters.CountLocally, counters.Fail)
		w.offer(15, 1, w.running...)
		for _, node := range w.nodes {
			w.offer(quota/8, 0, w.running...)
			w.fail(node, w.random.IntN(2) == 0)
			w.pause()
			w.offer(quota/8, 0, w.running...)
			w.revive(node)
			w.pause()
		}
		w.fail(pick(w.random, w.nodes...), true)
		w.pause()
		w.offer(quota, 0, w.running...)
		wantAdmitted(t, w, 0, quota, quota)
		wantBooksRight(t, w)
	})
}

func TestWhatReplicasAdmitOnDifferentNodesIsSummed(t *testing.T) {
	promise(t, []int{2}, func(t *testing.T, w *world) {
		w.offer(10, 0, w.running...)
		for node := range w.nodes {
			cutOff := w.running[0].links[node]
			cutOff.disconnect()
			w.offer(30, 0, w.running...)
			cutOff.reconnectWithin(0)
			w.pause()
		}
		wantBooksRight(t, w)
	})
}

func TestWithNoNodeLeftAReplicaTakesItsShareAndTheBooksGetTheSum(t *testing.T) {
	promise(t, []int{1, 2}, func(t *testing.T, w *world) {
		const spread, sticky = 0, 1 // two keys of one account
		for range 4 {               // a replica learns its share from its reads, which one burst may bunch together
			w.offer(3*len(w.running), spread, w.running...)
		}
		w.offer(10, sticky, w.running[0])
		losesItems := w.random.IntN(2) == 0
		for _, node := range w.nodes {
			w.fail(node, losesItems)
		}
		w.offer(len(w.running)*quota, spread, w.running...)
		w.offer(quota, sticky, w.running[0])
		wantAdmitted(t, w, spread, quota*3/4, quota*3/2)
		wantAdmitted(t, w, sticky, quota, quota)
		for _, node := range w.nodes {
			w.revive(node)
		}
		w.pause()
		wantBooksRight(t, w)
	})
}

func TestASubjectThatNoReplicaHasSeenGetsItsQuotaOnEachInAnOutage(t *testing.T) {
	promise(t, []int{1}, func(t *testing.T, w *world) {
		w.fail(w.nodes[0], true)
		all := len(w.running) * quota
		w.offer(all+20, 0, w.running...)
		wantAdmitted(t, w, 0, int64(all), int64(all))
		w.revive(w.nodes[0])
		w.pause()
		wantBooksRight(t, w)
	})
}

func TestADeployAndThenARestartOfEveryNodeLosesNoCount(t *testing.T) {
	promise(t, []int{1, 2}, func(t *testing.T, w *world) {
		w.offer(20, 0, w.running...)
		deploy(t, w, w.nodes, func() { w.offer(5, 1, w.running...) })
		for _, node := range w.nodes {
			w.fail(node, true)
		}
		for _, node := range w.nodes {
			w.revive(node)
		}
		w.pause()
		wantBooksRight(t, w)
	})
}

func TestAddingOrRemovingANodeKeepsEveryCount(t *testing.T) {
	promise(t, []int{1, 2, 3}, func(t *testing.T, w *world) {
		w.offer(40, 0, w.running...)
		w.offer(10, 1, w.running...)
		if len(w.nodes) == 1 || w.random.IntN(2) == 0 {
			w.addNode()
			deploy(t, w, w.nodes, func() {})
		} else {
			deploy(t, w, w.nodes[1:], func() {})
		}
		w.offer(quota, 0, w.running...)
		wantAdmitted(t, w, 0, quota, quota)
		wantBooksRight(t, w)
	})
}

func TestARollingChangeOfNodesMissesAtMostWhatItAdmitsBeforeTheFirstStop(t *testing.T) {
	promise(t, []int{2, 3}, func(t *testing.T, w *world) {
		w.offer(20, 0, w.running...)
		nodes := w.nodes[1:]
		if w.random.IntN(2) == 0 {
			w.addNode()
			nodes = w.nodes
		}
		const each = 8
		deploy(t, w, nodes, func() { w.offer(each, 0, w.running...) })
		w.offer(quota, 0, w.running...)
		wantAdmitted(t, w, 0, quota, quota+each)
	})
}

func TestAKeysCountStaysWhenItsOwnerChanges(t *testing.T) {
	promise(t, []int{1, 2}, func(t *testing.T, w *world) {
		for _, key := range w.byKey {
			key[0].charge.OtherOwner = key[0].charge.Subject
		}
		swapOwners := func() {
			for _, key := range w.byKey {
				c := &key[0].charge
				c.Owner, c.OtherOwner = c.OtherOwner, c.Owner
			}
		}
		if w.random.IntN(2) == 0 {
			swapOwners()
		}
		w.offer(30, 0, w.running...)
		swapOwners()
		w.offer(30, 0, w.running...)
		w.offer(30, 1, w.running...)
		deploy(t, w, w.nodes, func() {})
		swapOwners()
		w.offer(quota, 0, w.running...)
		w.offer(quota, 1, w.running...)
		wantAdmitted(t, w, 0, quota, quota)
		wantAdmitted(t, w, 1, quota, quota)
	})
}

func TestABlockAndAResetHoldWhileAnyNodeOrReplicaHasThem(t *testing.T) {
	promise(t, []int{2, 3}, func(t *testing.T, w *world) {
		subject, ctx := counters.Bounded("leaked"), context.Background()
		if l := w.running[0].limiter; l.Block(ctx, subject, time.Time{}) != nil || l.Reset(ctx, subject, day) != nil {
			t.Error("the controls were refused")
		}
		w.pause()
		for range 6 {
			// Either every replica goes, with all but one node; or every node, with all but one replica.
			lostNodes, lostReplicas := slices.Clone(w.nodes), w.running
			w.random.Shuffle(len(lostNodes), func(i, j int) { lostNodes[i], lostNodes[j] = lostNodes[j], lostNodes[i] })
			if w.random.IntN(2) == 0 {
				lostNodes = lostNodes[1:]
			} else {
				lostReplicas = lostReplicas[1:]
			}
			for _, r := range lostReplicas {
				r.kill()
			}
			for _, node := range lostNodes {
				w.fail(node, true)
			}
			for i := range lostReplicas {
				lostReplicas[i] = w.startReplica(w.nodes)
				if len(lostNodes) < len(w.nodes) && !lostReplicas[i].limiter.Controls().Blocked(subject, time.Now()) {
					t.Errorf("%s started without the block", lostReplicas[i].name)
				}
			}
			for _, node := range lostNodes {
				w.revive(node)
			}
			w.pause()
			for _, r := range w.running {
				if controls := r.limiter.Controls(); !controls.Blocked(subject, time.Now()) || controls.LastReset(subject) == 0 {
					t.Errorf("%s has lost the block or the reset", r.name)
				}
			}
		}
	})
}

func TestRequestsThatRunOutOfTimeOnASlowNodeAreRefunded(t *testing.T) {
	promise(t, []int{1, 2}, func(t *testing.T, w *world) {
		w.LateCommands, w.Deadline = true, 60*ms
		for _, r := range w.running {
			for _, l := range r.links {
				l.latency = 20 * ms
			}
		}
		w.offer(4*quota, 0, w.running...)
		w.calm = true
		if !slices.ContainsFunc(w.requests, func(r *request) bool { return r.err != nil }) {
			t.Error("no request ran out of time")
		}
		wantAdmitted(t, w, 0, 1, quota)
		wantBooksRight(t, w)
	})
}
