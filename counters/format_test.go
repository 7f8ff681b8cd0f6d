package counters_test

import (
	"os"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/counters/memstore"
)

// The files in testdata/v1 were written by the release that introduced format 1.
// They are never regenerated: every later release must read them.
func fixture(t testing.TB, name string) []byte {
	t.Helper()
	value, err := os.ReadFile("testdata/v1/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return value
}

// This pins the names of items and counters as well as their bytes.
func TestFormat1IsRead(t *testing.T) {
	written := start.Add(10 * sec)
	server := memstore.NewServer("node", time.Now)
	server.Set("api:sUFIUpEHMKyYW_woiksp6g", fixture(t, "item"))
	server.Set("marks", fixture(t, "marks"))
	l := (&cluster{t: t}).replicaOn(server.Connect(nil), func() time.Time { return written.Add(2 * sec) })

	// Two were charged when the item was written, and three a second later, in its log.
	subject := counters.Bounded("key", "k").And(counters.Unbounded("ip", "::1"))
	for i, wait := range []time.Duration{58 * sec, 48 * sec, 58 * sec, 4 * sec} {
		_, got := take(t, l, counters.Charge{Meter: meter("key", algorithms[i], "1m"), Subject: subject, Owner: acme, Limit: 10})
		if got[0].Used != 5 || got[0].Wait != wait {
			t.Errorf("%s: got %+v, want 5 used and a wait of %s", algorithms[i], got[0], wait)
		}
	}
	if controls := l.Controls(); !controls.Blocked(counters.Bounded("key", "leaked"), written) || controls.LastReset(acme) != counters.Epoch(written.UnixMilli()) {
		t.Errorf("the controls are %+v", controls)
	}
}
