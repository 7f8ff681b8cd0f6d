package simulation_test

import (
	"context"
	"fmt"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/counters/memstore"
)

// A world is one run: a node, its replicas, and a record of all that happened.
type world struct {
	scheduler
	scenario
	seed   uint64
	random *rand.Rand
	began  time.Time
	node   *memstore.Server
	byKey  [2][]*counter
	items  []string // the names that the node has been asked for

	running  []*replica
	started  []*replica // with those since killed
	requests []*request
	audits   []*request // the last reads, by a new replica
	losses   int        // times that the node lost items
	failures int        // connections that broke
	calm     bool       // the faults are over
	trace    []string
}

// A request is one call of Take.
type request struct {
	context.Context
	world    *world
	name     string
	replica  *replica
	counters []*counter
	cost     int64

	began, ended    time.Duration
	charges         []counters.Charge
	admitted        bool
	err             error
	disconnected    bool  // its replica was without the node at some time meanwhile
	doubtfulAppends int64 // of its replica, meanwhile
	unanswered      bool  // its replica was killed meanwhile
}

// simulate plays out a seed: traffic with faults, then calm, then an audit.
func simulate(t *testing.T, seed uint64) *world {
	t.Helper()
	w := &world{seed: seed, random: rand.New(rand.NewPCG(seed, 0))}
	w.scenario = drawScenario(w.random)
	var err error
	if w.byKey, err = w.counters(); err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(*testing.T) {
		w.began, w.node = time.Now(), memstore.NewServer(time.Now)
		for range w.Replicas {
			w.running = append(w.running, w.startReplica())
		}
		w.scheduleFaults(w.scheduleTraffic())
		w.run()
		w.calm = true
		w.audit()
		for _, r := range w.started {
			r.limiter.Close()
		}
	})
	return w
}

func (w *world) elapsed() time.Duration { return time.Since(w.began) }

func (w *world) note(format string, args ...any) {
	w.trace = append(w.trace, w.elapsed().String()+" "+fmt.Sprintf(format, args...))
}

// scheduleTraffic sends bursts of requests, so that they share commits and conflict.
func (w *world) scheduleTraffic() (lasts time.Duration) {
	for i := range requestsPerRun {
		if lasts += upTo(w.random, pick(w.random, 0, ms, 3*ms, 10*ms)); w.random.IntN(25) == 0 {
			lasts += upTo(w.random, 700*ms)
		}
		name := fmt.Sprint("request ", i)
		w.after(name, lasts, func() {
			w.send(name, pick(w.random, w.running...), pick(w.random, w.byKey[:]...), pick[int64](w.random, 0, 1, 1, 1, 1, 1, 2, 3))
		})
	}
	return lasts
}

// scheduleFaults makes each of the scenario's faults happen once or twice.
func (w *world) scheduleFaults(within time.Duration) {
	for _, fault := range []struct {
		name    string
		enabled bool
		cause   func()
	}{
		{"outage", w.Outages, func() { w.disconnect(pick(w.random, w.running...)) }},
		{"node restart", w.NodeRestarts, w.restartNode},
		{"eviction", w.Evictions, w.evict},
		{"replica restart", w.ReplicaRestarts, w.restartReplica},
	} {
		for i := range 1 + w.random.IntN(2) {
			if name := fmt.Sprint(fault.name, " ", i); fault.enabled {
				w.after(name, upTo(w.random, within), func() {
					w.note("%s", name)
					fault.cause()
				})
			}
		}
	}
}

func (w *world) restartNode() {
	w.losses++
	w.node.Restart()
	for _, r := range w.running {
		w.disconnect(r)
	}
}

func (w *world) evict() {
	if len(w.items) > 0 {
		w.losses++
		w.node.Evict(pick(w.random, w.items...))
	}
}

func (w *world) restartReplica() {
	i := w.random.IntN(len(w.running))
	old := w.running[i]
	old.killed = true
	w.disconnect(old)
	w.running[i] = w.startReplica()
}

// audit has a new replica read every counter. After a node's restart the others have
// refilled it by themselves, but they learn of an eviction only when they are asked.
func (w *world) audit() {
	read := func(r *replica, key int) (sent *request) {
		name := fmt.Sprintf("audit of key %d by %s", key, r.name)
		w.after(name, ms, func() { sent = w.send(name, r, w.byKey[key], 0) })
		w.run()
		return sent
	}
	if w.Evictions {
		for _, r := range w.running {
			read(r, 0)
		}
	}
	auditor := w.startReplica()
	w.audits = []*request{read(auditor, 0), read(auditor, 1)}
}

func (w *world) send(name string, to *replica, of []*counter, cost int64) *request {
	r := &request{Context: context.Background(), world: w, name: name, replica: to, counters: of, cost: cost, began: w.elapsed()}
	for _, c := range of {
		charge := c.charge
		charge.Cost = cost
		r.charges = append(r.charges, charge)
	}
	w.requests = append(w.requests, r)
	w.note("%s asks %s for %d of %s", name, to.name, cost, of[0].name)
	wasDown, disconnections, doubtfulAppends := to.down, to.disconnections, to.doubtfulAppends

	reservation, err := to.limiter.Take(r, r.charges, w.Fallback)

	w.sleep(name, 0)
	r.ended, r.admitted, r.err = w.elapsed(), reservation.Admitted, err
	r.disconnected, r.unanswered = wasDown || to.disconnections != disconnections, to.killed
	r.doubtfulAppends = int64(to.doubtfulAppends - doubtfulAppends)
	var used []int64
	for _, charge := range r.charges {
		used = append(used, charge.Result.Used)
	}
	w.note("%s: admitted %t, used %v, wait %s, error %v", name, r.admitted, used, r.charges[0].Result.Wait, err)
	return r
}

// Err makes a request its own context. The Limiter calls it before it queues each op, so
// sleeping here fixes the order in which requests that one commit woke reach their next item.
func (r *request) Err() error {
	r.world.sleep(r.name, 0)
	if !r.world.calm && r.world.elapsed()-r.began > r.world.Deadline {
		return context.DeadlineExceeded
	}
	return nil
}
