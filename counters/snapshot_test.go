package counters_test

import (
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
)

func TestASnapshotCarriesCountsAndBlocksIntoAProcessOrOntoTheNodes(t *testing.T) {
	onEveryNode(t, func(t *testing.T, c *cluster) {
		first := c.replicaOn(nil, c.clock.now)
		var charges []counters.Charge
		for _, algorithm := range algorithms {
			charges = append(charges, tiers(algorithm, 5, 100)("a")...)
		}
		wantAdmitted(t, 3, 3, inTurn(first), charges...)
		testkit.Must(t, first.Block(t.Context(), acme, time.Time{}))

		alone, shared := c.replicaOn(nil, c.clock.now), c.replica()
		for _, l := range []*counters.Limiter{alone, alone, shared, shared} { // a second time changes nothing
			testkit.Must(t, l.Restore(t.Context(), first.Snapshot()))
		}
		testkit.Must(t, shared.HandOver(t.Context()))
		for _, l := range []*counters.Limiter{alone, c.replica()} {
			wantAdmitted(t, 2, 5, inTurn(l), charges...)
			if !l.Controls().Blocked(acme, start) {
				t.Error("the block was lost")
			}
		}
	})
}

func TestADamagedSnapshotIsRefused(t *testing.T) {
	l := (&cluster{t: t}).replicaOn(nil, time.Now)
	take(t, l, single(perMinute, "a", 5))
	snapshot := l.Snapshot()
	for size := range snapshot {
		if err := l.Restore(t.Context(), snapshot[:size]); err == nil {
			t.Fatalf("its first %d bytes were accepted", size)
		}
	}
}
