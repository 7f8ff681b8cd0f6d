package counters_test

import (
	"errors"
	"fmt"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/counters/internal/state"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
)

func TestAResetReachesEveryReplicaAndNoCachedCopyUndoesIt(t *testing.T) {
	onEveryNode(t, func(t *testing.T, c *cluster) {
		first, second, charge := c.replica(), c.replica(), single(perMinute, "a", 5)
		wantAdmitted(t, 5, 8, inTurn(first, second), charge)
		testkit.Must(t, first.Reset(t.Context(), charge.Subject, time.Hour))
		charge.Reset = first.Controls().LastReset(charge.Subject)
		testkit.Eventually(t, "the other replica knows", func() bool { return second.Controls().LastReset(charge.Subject) == charge.Reset })
		c.flush()
		wantAdmitted(t, 2, 2, inTurn(first), charge)
		wantAdmitted(t, 3, 8, inTurn(first, second), charge)
	})
}

func TestABlockOutlivesItsItemAndEndsWhenTold(t *testing.T) {
	onEveryNode(t, func(t *testing.T, c *cluster) {
		first, second := c.replica(), c.replica()
		blockedOn := func(l *counters.Limiter) bool { return l.Controls().Blocked(acme, c.clock.now()) }
		testkit.Must(t, first.Block(t.Context(), acme, time.Time{}))
		testkit.Eventually(t, "the other replica blocks", func() bool { return blockedOn(second) })
		c.flush()
		testkit.Eventually(t, "a replica starts with the block", func() bool { return blockedOn(c.replica()) })
		testkit.Must(t, second.Unblock(t.Context(), acme))
		c.flush()
		testkit.Eventually(t, "the first replica unblocks", func() bool { return !blockedOn(first) })

		testkit.Must(t, first.Block(t.Context(), acme, start.Add(time.Hour)))
		if until, blocked := first.Controls().BlockedUntil(acme, start); !blocked || !until.Equal(start.Add(time.Hour)) {
			t.Errorf("blocked %t until %s, want an hour", blocked, until)
		}
		if c.clock.pass(time.Hour); blockedOn(first) {
			t.Error("the block outlasted its hour")
		}
	})
}

func TestABlockMadeInAnOutageHoldsHereAndSpreadsLater(t *testing.T) {
	onEveryNode(t, func(t *testing.T, c *cluster) {
		l, store := c.faultyReplica()
		other := c.replica()
		store.down.Store(true)
		if err := l.Block(t.Context(), acme, time.Time{}); !errors.Is(err, counters.ErrUnavailable) || !l.Controls().Blocked(acme, start) {
			t.Fatalf("got %v, want ErrUnavailable and a block", err)
		}
		store.down.Store(false)
		testkit.Eventually(t, "the other replica blocks", func() bool { return other.Controls().Blocked(acme, start) })
	})
}

func TestBlocksPastTheMostAreRefusedAndNoneIsDropped(t *testing.T) {
	l := (&cluster{t: t}).replicaOn(nil, time.Now)
	for i := range counters.MaxBlocks {
		testkit.Must(t, l.Block(t.Context(), counters.Bounded("key", fmt.Sprint(i)), time.Time{}))
	}
	if err := l.Block(t.Context(), acme, time.Time{}); !errors.Is(err, counters.ErrTooManyBlocks) {
		t.Errorf("got %v, want ErrTooManyBlocks", err)
	}
	if !l.Controls().Blocked(counters.Bounded("key", "0"), time.Now()) {
		t.Error("the first block was dropped")
	}
}

func TestNoResetIsDroppedWhileItIsInForce(t *testing.T) {
	c := &cluster{t: t}
	c.node = startMemstore(t, c.clock.now)
	l, key := c.replica(), func(i int) counters.Subject { return counters.Bounded("key", fmt.Sprint(i)) }
	for i := range 2500 {
		testkit.Must(t, l.Reset(t.Context(), key(i), time.Hour))
	}
	c.clock.pass(59 * time.Minute)
	controls := c.replica().Controls()
	for i := range 2500 {
		if controls.LastReset(key(i)) == 0 {
			t.Fatalf("reset %d was dropped", i)
		}
	}
}

func TestResetsPastTheMostAreRefusedUntilSomeEnd(t *testing.T) {
	c, full := &cluster{t: t}, state.Controls{}
	c.node = startMemstore(t, c.clock.now)
	for i := range counters.MaxResets {
		full[state.ControlID{Subject: [16]byte{byte(i), byte(i >> 8)}}] = state.Control{At: 1, Until: start.Add(time.Hour).UnixMilli()}
	}
	c.overwrite("marks", full.Encode())
	l := c.replica()
	if err := l.Reset(t.Context(), acme, time.Hour); !errors.Is(err, counters.ErrTooManyResets) {
		t.Errorf("got %v, want ErrTooManyResets", err)
	}
	testkit.Must(t, l.Block(t.Context(), acme, time.Time{}))
	c.clock.pass(time.Hour)
	testkit.Must(t, l.Reset(t.Context(), acme, time.Hour))
}
