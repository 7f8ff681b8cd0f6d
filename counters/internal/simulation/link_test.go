package simulation_test

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/counters/memstore"
)

var errLost = errors.New("lost in the network")

// A link is the network between one replica and one node.
type link struct {
	*memstore.Conn
	replica *replica
	node    *memstore.Server
	latency time.Duration
	changed chan struct{}
	down    bool
	changes int
}

func (l *link) String() string { return l.replica.name + " to " + l.Name() }

// Changed replaces the Conn's channel, so that the scheduler decides when a refill starts.
func (l *link) Changed() <-chan struct{} { return l.changed }

// announce tells the replica of a change, at a moment when its last refill is surely over.
func (l *link) announce() {
	w := l.replica.world
	l.changes++
	name := fmt.Sprint(l, " changes ", l.changes)
	w.after(name, 0, func() {
		for l.replica.sleepers > 0 {
			w.sleep(name, ms)
		}
		select {
		case l.changed <- struct{}{}:
		default:
		}
	})
}

func (l *link) disconnect() {
	if !l.down {
		l.Disconnect()
		l.down = true
		l.replica.disconnections++
		l.replica.world.failures++
		l.announce()
	}
}

// reconnectWithin brings the link back, unless its replica or its node is gone by then.
func (l *link) reconnectWithin(most time.Duration) {
	w := l.replica.world
	l.changes++
	w.after(fmt.Sprint(l, " reconnects ", l.changes), upTo(w.random, most), func() {
		if l.down && !l.replica.killed && !w.down[l.node] {
			w.note("%s reconnects", l)
			l.down = false
			l.Reconnect()
			l.announce()
		}
	})
}

// cut breaks the link for a while.
func (l *link) cut() {
	l.disconnect()
	l.reconnectWithin(pick(l.replica.world.random, 5*ms, 500*ms))
}

// Swap and Append note the writes that get no reply. Behind a proxy, their read may come first.

func (l *link) Swap(name string, w counters.Write) (bool, counters.Stored, error) {
	return l.write(name, w.ReadBack, func() (bool, counters.Stored, error) { return l.Conn.Swap(name, w) })
}

func (l *link) Append(name string, suffix []byte) (bool, counters.Stored, error) {
	return l.write(name, true, func() (bool, counters.Stored, error) { return l.Conn.Append(name, suffix) })
}

func (l *link) write(name string, readsBack bool, send func() (bool, counters.Stored, error)) (written bool, after counters.Stored, err error) {
	if !holdsCounters(name) {
		return send()
	}
	var early counters.Stored
	overtakes := readsBack && l.replica.world.ReorderingProxy
	if overtakes {
		if early, err = l.Get(name); err != nil {
			return false, early, counters.ErrNotSent
		}
	}
	if written, after, err = send(); err != nil && !errors.Is(err, counters.ErrNotSent) {
		l.replica.doubtfulWrites++
	}
	if err == nil && overtakes && early.Version.Session == after.Version.Session {
		after = early
	}
	return written, after, err
}

func holdsCounters(name string) bool { return strings.Contains(name, ":") }

// carry takes one command to the node. Each command and each reply takes a time of its own,
// so those of different items and replicas overtake each other.
func (l *link) carry(command memstore.Command, item string, deliver func()) error {
	if !holdsCounters(item) {
		// The controls and the handover lists are read on timers and in parallel, in an order
		// that no seed could fix. So these commands take no time, and draw no random number.
		deliver()
		return nil
	}
	r, w := l.replica, l.replica.world
	name := l.String() + " " + item // a link has one command in flight for each item
	r.sleep(name, 0)
	if !slices.Contains(w.items, item) {
		w.items = append(w.items, item)
	}
	r.sleep(name, l.delay())
	if w.calm || !w.LostCommands || w.random.IntN(20) > 0 {
		w.note("%s: %s", name, command)
		deliver()
		r.sleep(name, l.delay())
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
	l.cut()
	return errLost
}

func (l *link) delay() time.Duration {
	w := l.replica.world
	if !w.calm && w.LateCommands && w.random.IntN(40) == 0 {
		return upTo(w.random, pick(w.random, 50*ms, maxDelay))
	}
	return upTo(w.random, l.latency)
}
