package simulation_test

import (
	"errors"
	"fmt"
	"log/slog"
	"slices"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/counters/memstore"
)

var errLost = errors.New("lost in the network")

// A replica is a Limiter, and the Store and the network beneath it.
type replica struct {
	*memstore.Conn
	world       *world
	name        string
	limiter     *counters.Limiter
	latency     time.Duration
	reconnected chan struct{}

	down, killed    bool
	disconnections  int
	lastAppend      map[string]moment // by item, until it is read back
	doubtfulAppends int
}

type moment struct {
	at     time.Duration
	losses int
}

func (w *world) startReplica() *replica {
	r := &replica{
		world: w, name: fmt.Sprint("replica ", len(w.started)), reconnected: make(chan struct{}),
		latency: pick(w.random, ms/10, ms, ms, 10*ms), lastAppend: map[string]moment{},
	}
	lead := pick(w.random, 0, upTo(w.random, w.Skew), w.Skew)
	r.Conn = w.node.Connect(r.carry)
	r.limiter = counters.New(counters.Options{
		Store: r, Log: slog.New(slog.DiscardHandler), Now: func() time.Time { return time.Now().Add(lead) },
	})
	w.started = append(w.started, r)
	w.note("%s starts, %s from the node and with its clock %s ahead", r.name, r.latency, lead)
	return r
}

// Reconnected replaces the Conn's channel, so that the scheduler decides when a refill starts.
func (r *replica) Reconnected() <-chan struct{} { return r.reconnected }

// disconnect cuts a replica off from the node for a while.
func (w *world) disconnect(r *replica) {
	if r.down {
		return
	}
	r.Disconnect()
	r.down = true
	r.disconnections++
	w.failures++
	name := fmt.Sprint(r.name, " reconnects ", r.disconnections)
	w.after(name, upTo(w.random, pick(w.random, 5*ms, 500*ms)), func() {
		if r.killed {
			return
		}
		w.note("%s", name)
		r.down = false
		r.Reconnect()
		for {
			select {
			case r.reconnected <- struct{}{}:
				return
			default: // the last refill is still going
				w.sleep(name, 10*ms)
			}
		}
	})
}

// carry is the network. Each command and each reply takes a time of its own, so those of
// different items and replicas overtake each other.
func (r *replica) carry(command memstore.Command, item string, deliver func()) error {
	if item == "marks" {
		// The Limiter polls its controls with a mutex held, and synctest's clock stands still
		// while a goroutine waits for a mutex. So these commands take no time.
		deliver()
		return nil
	}
	w, name := r.world, r.name+" "+item // a replica has one command in flight for each item
	w.sleep(name, 0)
	if !slices.Contains(w.items, item) {
		w.items = append(w.items, item)
	}
	w.sleep(name, r.delay())
	if w.calm || !w.LostCommands || w.random.IntN(20) > 0 {
		w.note("%s: %s", name, command)
		deliver()
		r.watchAppends(command, item)
		w.sleep(name, r.delay())
		return nil
	}

	fate := pick(w.random, "is lost", "loses its reply", "is held up")
	w.note("%s: %s %s", name, command, fate)
	switch fate {
	case "loses its reply":
		deliver()
	case "is held up":
		w.after(fmt.Sprint(name, " held ", len(w.trace)), upTo(w.random, pick(w.random, 20*ms, maxDelay)), func() {
			w.note("%s: the %s that was held up arrives", name, command)
			deliver()
		})
	}
	w.disconnect(r)
	return errLost
}

// watchAppends counts the appends that may meet the known fault in counters/doc.go: before
// the read-back, the item may have got a new generation and lost the entry's results.
func (r *replica) watchAppends(command memstore.Command, item string) {
	w := r.world
	if last, ok := r.lastAppend[item]; ok && command == memstore.ReadBack {
		if w.losses > last.losses || w.failures > 0 && w.resultsMayBeGone(w.elapsed()-last.at) {
			r.doubtfulAppends++
		}
	}
	delete(r.lastAppend, item)
	if command == memstore.Append {
		r.lastAppend[item] = moment{w.elapsed(), w.losses}
	}
}

func (r *replica) delay() time.Duration {
	w := r.world
	if !w.calm && w.LateCommands && w.random.IntN(40) == 0 {
		return upTo(w.random, pick(w.random, 50*ms, maxDelay))
	}
	return upTo(w.random, r.latency)
}
