package simulation_test

import (
	"context"
	"fmt"
	"iter"
	"math/rand/v2"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/counters/memstore"
)

// A world is one run: some nodes, their replicas, and a record of all that happened.
type world struct {
	scheduler
	scenario
	seed   uint64
	random *rand.Rand
	began  time.Time
	nodes  []*memstore.Server
	down   map[*memstore.Server]bool
	byKey  [2][]*counter
	items  []string // the names that the nodes have been asked for

	running  []*replica
	started  []*replica // with those since stopped
	requests []*request
	audits   []*request // the last reads, by a new replica
	losses   int        // times that a node lost items
	failures int        // links that broke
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

	began, ended time.Duration
	charges      []counters.Charge
	admitted     bool
	err          error
	disconnected bool // its replica was without some node at some time meanwhile
	inDoubt      bool // a write of its replica's got no reply meanwhile
	unanswered   bool // its replica was killed meanwhile
}

// play starts the nodes and replicas of a seed's scenario, and runs a story among them.
func play(t *testing.T, seed uint64, draw func(*rand.Rand) scenario, story func(*world)) *world {
	t.Helper()
	w := &world{seed: seed, random: rand.New(rand.NewPCG(seed, 0)), down: map[*memstore.Server]bool{}}
	w.scenario = draw(w.random)
	var err error
	if w.byKey, err = w.counters(); err != nil {
		t.Fatal(err)
	}
	synctest.Test(t, func(*testing.T) {
		w.began = time.Now()
		for range w.Nodes {
			w.addNode()
		}
		w.after("the story", 0, func() {
			for range w.Replicas {
				w.running = append(w.running, w.startReplica(w.nodes))
			}
			story(w)
		})
		w.run()
		for _, r := range w.started {
			r.limiter.Close()
		}
	})
	return w
}

func (w *world) addNode() {
	// The seed is in the name, so that the items have another first choice in each run.
	w.nodes = append(w.nodes, memstore.NewServer(fmt.Sprint("node ", w.seed, ".", len(w.nodes)), time.Now))
}

// fail takes a node away from every replica.
func (w *world) fail(node *memstore.Server, losesItems bool) {
	if w.down[node] = true; losesItems {
		w.losses++
		node.Restart()
	}
	for l := range w.linksTo(node) {
		l.disconnect()
	}
}

// revive brings a node back. Each replica finds that out in its own time.
func (w *world) revive(node *memstore.Server) {
	w.down[node] = false
	for l := range w.linksTo(node) {
		l.reconnectWithin(250 * ms)
	}
}

func (w *world) linksTo(node *memstore.Server) iter.Seq[*link] {
	return func(yield func(*link) bool) {
		for _, r := range w.started {
			for _, l := range r.links {
				if l.node == node && !yield(l) {
					return
				}
			}
		}
	}
}

// settle waits until nothing else is going on.
func (w *world) settle() {
	for w.sleep("the story", 0); len(w.sleepers) > 0; {
		w.sleep("the story", 20*ms)
	}
}

func (w *world) elapsed() time.Duration { return time.Since(w.began) }

func (w *world) note(format string, args ...any) {
	w.trace = append(w.trace, w.elapsed().String()+" "+fmt.Sprintf(format, args...))
}

// scheduleTraffic sends bursts of requests, so that they share commits and conflict.
func (w *world) scheduleTraffic(requests int, draw func() (to *replica, of []*counter, cost int64)) (lasts time.Duration) {
	for i := range requests {
		if lasts += upTo(w.random, pick(w.random, 0, ms, 3*ms, 10*ms)); w.random.IntN(25) == 0 {
			lasts += upTo(w.random, 700*ms)
		}
		name := fmt.Sprint("request ", len(w.requests)+i)
		w.after(name, lasts, func() {
			to, of, cost := draw()
			w.send(name, to, of, cost)
		})
	}
	return lasts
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
	wasDown, disconnections, doubtfulWrites := to.anyLinkDown(), to.disconnections, to.doubtfulWrites

	reservation, err := to.limiter.Take(r, r.charges, w.Fallback)

	w.sleep(name, 0)
	r.ended, r.admitted, r.err = w.elapsed(), reservation.Admitted, err
	r.disconnected, r.unanswered = wasDown || to.disconnections != disconnections, to.killed
	r.inDoubt = to.doubtfulWrites != doubtfulWrites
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
	r.replica.sleep(r.name, 0)
	if !r.world.calm && r.world.elapsed()-r.began > r.world.Deadline {
		return context.DeadlineExceeded
	}
	return nil
}
