package counters_test

import (
	"os"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/counters/memstore"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
)

// The files in testdata were written by the release that introduced their format.
// They are never regenerated: every later release must read them.
func fixture(t testing.TB, name string) []byte {
	t.Helper()
	value, err := os.ReadFile("testdata/" + name)
	if err != nil {
		t.Fatal(err)
	}
	return value
}

// This pins the names of items and counters as well as their bytes.
func TestFormat1IsRead(t *testing.T) {
	written := start.Add(10 * sec)
	server := memstore.NewServer("node", time.Now)
	server.Set("api:sUFIUpEHMKyYW_woiksp6g", fixture(t, "v1/item"))
	server.Set("marks", fixture(t, "v1/marks"))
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

// monthly is the charge behind the files of format 2. Two replicas admitted 10 together,
// and then 20 and 5 apart. One blocked a key, saved its state, and stopped.
var monthly = single(meter("month", counters.FirstRequest, "30d"), "k", 100)

func TestAnItemOfFormat2IsAdoptedFromItsHandover(t *testing.T) {
	server := memstore.NewServer("node", time.Now)
	server.Set("api:YywWbBLY7Y1rD5tDfPOVyQ", fixture(t, "v2/item"))
	server.Set("handover.99", fixture(t, "v2/handover"))
	l := (&cluster{t: t}).replicaOn(server.Connect(nil), func() time.Time { return start })
	testkit.Eventually(t, "the item to be adopted", func() bool { return l.Stats().Changes > 0 })
	server.Flush()
	if got := used(t, l, monthly); got != 35 {
		t.Errorf("%d are used, want 35", got)
	}
}

func TestAStateFileOfFormat2IsRead(t *testing.T) {
	l := (&cluster{t: t}).replicaOn(nil, func() time.Time { return start })
	testkit.Must(t, l.Restore(t.Context(), fixture(t, "v2/state")))
	if got := used(t, l, monthly); got != 35 || !l.Controls().Blocked(counters.Bounded("key", "leaked"), start) {
		t.Errorf("%d are used, want 35; the controls are %+v", got, l.Controls())
	}
}
