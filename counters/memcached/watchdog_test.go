package memcached

import (
	"net"
	"testing"
	"testing/synctest"
	"time"
)

// watch sends commands one after another to a node that takes latency to answer,
// from a process that takes busy to get to each read. It returns how long it was
// until the watchdog gave up, or 0 if it did not.
func watch(t *testing.T, latency, busy time.Duration) (gaveUpAfter time.Duration) {
	t.Helper()
	synctest.Test(t, func(*testing.T) {
		ours, theirs := net.Pipe()
		var sent time.Time
		w := &watchdog{Conn: ours, timeout: DefaultTimeout, oldestSent: func() (time.Time, bool) { return sent, true }, late: func() {}}
		defer func() { _ = w.Close() }()
		began := time.Now()
		for range 50 {
			sent = time.Now()
			w.arm(sent)
			reply := time.AfterFunc(latency, func() { _, _ = theirs.Write([]byte("END\r\n")) })
			time.Sleep(busy)
			if _, err := w.Read(make([]byte, 64)); err != nil {
				reply.Stop()
				gaveUpAfter = time.Since(began)
				return
			}
		}
	})
	return gaveUpAfter
}

func TestTheWatchdogGivesUpOnlyOnASilentNode(t *testing.T) {
	const ms = time.Millisecond
	for _, c := range []struct {
		name                    string
		latency, busy, atLatest time.Duration
	}{
		{"a frozen node", time.Hour, 0, 115 * ms},
		{"a node that takes 90 ms", 90 * ms, 0, 0},
		{"a node that takes 40 ms", 40 * ms, 0, 0},
		{"a node that takes 40 ms and a busy process", 40 * ms, 30 * ms, 0},
		{"a prompt node and a busy process", ms, time.Second, 0},
	} {
		got := watch(t, c.latency, c.busy)
		if got > c.atLatest || c.atLatest > 0 && got < DefaultTimeout {
			t.Errorf("%s: gave up after %s, want %s at the latest", c.name, got, c.atLatest)
		}
	}
}
