package memcached

import (
	"errors"
	"fmt"
	"net"
	"os"
	"sync"
	"time"
)

const (
	// The socket is checked this many times in each timeout while replies are due,
	checksPerTimeout = 20
	// and at least this many of the checks must find nothing.
	minSilentChecks = 6
	// A reply is late after this fraction of the timeout.
	lateFraction = 5
)

// A watchdog is a socket whose Read fails once the node has sent nothing for the whole
// timeout, while a reply was due.
//
// A timer would blame the node when it is this process that is busy, with the reply
// lying unread in the socket. So only reads that find the socket empty count as silence,
// and several of them must be made.
type watchdog struct {
	net.Conn
	timeout    time.Duration
	oldestSent func() (time.Time, bool)
	late       func() // called once in each silence

	mu       sync.Mutex
	deadline time.Time // the socket's, which is zero while no reply is due

	heardAt time.Time // belongs to the one goroutine that reads
}

func (w *watchdog) Read(b []byte) (int, error) {
	for checks, late := 0, false; ; {
		began := time.Now()
		w.renewDeadline(began)
		n, err := w.Conn.Read(b)
		if !errors.Is(err, os.ErrDeadlineExceeded) {
			w.heardAt = time.Now()
			return n, err
		}
		// The socket was empty when that read began. What it has got since is not known.
		sent, due := w.oldestSent()
		if !due || began.Before(sent) {
			continue
		}
		silence := min(began.Sub(sent), began.Sub(w.heardAt))
		if checks++; checks >= minSilentChecks && silence >= w.timeout {
			return 0, fmt.Errorf("it has been silent for %s", w.timeout)
		}
		if !late && silence >= w.timeout/lateFraction {
			late = true
			w.late()
		}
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
