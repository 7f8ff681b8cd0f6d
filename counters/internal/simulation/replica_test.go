package simulation_test

import (
	"context"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/counters/memstore"
)

// A replica is a Limiter, and its links to the nodes.
type replica struct {
	world   *world
	name    string
	limiter *counters.Limiter
	links   []*link

	killed         bool
	sleepers       int // its commands and requests that are waiting for the scheduler
	disconnections int
	doubtfulWrites int // those that got no reply
}

// startReplica may wait for the nodes, so once they hold anything it needs the scheduler.
func (w *world) startReplica(nodes []*memstore.Server) *replica {
	r := &replica{world: w, name: fmt.Sprint("replica ", len(w.started))}
	latency, lead := pick(w.random, ms/10, ms, ms, 10*ms), pick(w.random, 0, upTo(w.random, w.Skew), w.Skew)
	w.started = append(w.started, r)
	w.note("%s starts, %s from its %d nodes and with its clock %s ahead", r.name, latency, len(nodes), lead)
	options := counters.Options{Log: slog.New(slog.DiscardHandler), Now: func() time.Time { return time.Now().Add(lead) }}
	for _, node := range nodes {
		l := &link{replica: r, node: node, latency: latency, changed: make(chan struct{}, 1)}
		l.Conn = node.Connect(l.carry)
		r.links, options.Nodes = append(r.links, l), append(options.Nodes, l)
		if w.down[node] {
			l.disconnect()
		}
	}
	r.limiter = counters.New(options)
	w.sleep(r.name, 0)
	return r
}

func (r *replica) sleep(name string, d time.Duration) {
	r.world.mu.Lock()
	r.sleepers++
	r.world.mu.Unlock()
	r.world.sleep(name, d)
	r.sleepers--
}

func (r *replica) anyLinkDown() bool {
	return slices.ContainsFunc(r.links, func(l *link) bool { return l.down })
}

func (r *replica) kill() {
	r.killed = true
	for _, l := range r.links {
		l.disconnect()
	}
}

// stop is a graceful stop, of a replica that is sent no more requests.
func (r *replica) stop() error {
	r.world.note("%s stops", r.name)
	err := r.limiter.HandOver(context.Background())
	r.world.sleep(r.name, 0)
	r.limiter.Close()
	return err
}
