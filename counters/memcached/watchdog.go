package memcached

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"sync/atomic"
	"time"
)

const (
	// A reply is late after this fraction of the timeout. A request can need four
	// round trips: two for the commit ahead of it, and two for its own.
	lateFraction = 4
	// The socket is checked this many times in each timeout while replies are due,
	checksPerTimeout = 20
	// and at least this many of the checks must find one late.
	minLateChecks = 6
)

// A watchdog is a socket whose Read fails once the node's replies have all been
// late for the whole timeout, whether they come slowly or not at all.
//
// A timer would blame the node when it is this process that is busy, with the
// reply lying unread in the socket. So a reply is late only if a read emptied
// the socket without finding it, and several such reads must be made.
type watchdog struct {
	net.Conn
	timeout    time.Duration
	oldestSent func() (time.Time, bool)

	mu       sync.Mutex
	deadline time.Time // the socket's, which is zero while no reply is due

	// foundLate counts the checks that found a reply late.
	foundLate atomic.Uint64

	// These belong to the one goroutine that reads.
	emptiedAt           time.Time // all that the node sent before then has been read
	lateSince, lastLate time.Time
	lateChecks          int
}

func (w *watchdog) Read(b []byte) (int, error) {
	for {
		// Whatever was read before has been delivered, so the queue is up to date.
		sent, due := w.oldestSent()
		if due && w.isLate(sent) && w.recordLate(sent) {
			return 0, fmt.Errorf("its replies have been late or missing for %s", w.timeout)
		}
		began := time.Now()
		w.renewDeadline(began)
		n, err := w.Conn.Read(b)
		if n < len(b) {
			w.emptiedAt = began
		}
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			return n, err
		}
	}
}

func (w *watchdog) isLate(sent time.Time) bool {
	return w.emptiedAt.Sub(sent) > w.timeout/lateFraction
}

// recordLate counts a check that found a reply late, and says whether to give up on the node.
func (w *watchdog) recordLate(sent time.Time) bool {
	if w.lateChecks == 0 || sent.Sub(w.lastLate) > w.timeout/lateFraction {
		w.lateSince, w.lateChecks = sent, 0
	}
	if w.emptiedAt.Sub(w.lastLate) > w.timeout/checksPerTimeout/2 {
		w.lastLate = w.emptiedAt
		w.lateChecks++
		w.foundLate.Add(1)
	}
	return w.lateChecks >= minLateChecks && w.emptiedAt.Sub(w.lateSince) >= w.timeout
}

// answered resets the run of late checks if a reply came in good time.
func (w *watchdog) answered(sent time.Time) {
	if !w.isLate(sent) {
		w.lateChecks = 0
	}
}

// arm makes sure that a blocked Read wakes to check on a command just sent.
func (w *watchdog) arm(now time.Time) {
	w.mu.Lock()
	defer w.mu.Unlock()
	if w.deadline.IsZero() {
		w.setDeadline(now.Add(w.timeout / checksPerTimeout))
	}
}

// renewDeadline replaces a deadline that has passed, as a Read that starts
// after it never looks at the socket.
func (w *watchdog) renewDeadline(now time.Time) {
	w.mu.Lock()
	passed := !w.deadline.IsZero() && !now.Before(w.deadline)
	if passed {
		w.setDeadline(time.Time{})
	}
	w.mu.Unlock()
	if passed {
		if _, due := w.oldestSent(); due {
			w.arm(now)
		}
	}
}

func (w *watchdog) setDeadline(t time.Time) {
	w.deadline = t
	_ = w.SetReadDeadline(t) // it fails only once the socket is closed, and then so does Read
}
