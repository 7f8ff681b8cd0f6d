package counters_test

import (
	"fmt"
	"sync/atomic"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
)

func TestAWideAccountSpillsAndStaysExact(t *testing.T) {
	for _, algorithm := range []counters.Algorithm{counters.FirstRequest, counters.Sliding} {
		t.Run(algorithm.String(), func(t *testing.T) {
			onEveryStore(t, func(t *testing.T, next func() *counters.Limiter, clock *clock) {
				const keys, accountLimit = 1500, 2*1500 + 100
				key := tiers(algorithm, 2, accountLimit)
				for range 2 {
					var admitted [keys]atomic.Int32
					atOnce(3*keys, func(i int) {
						if ok, _ := take(t, next(), key(fmt.Sprint(i/3))...); ok {
							admitted[i/3].Add(1)
						}
					})
					for i := range admitted {
						if n := admitted[i].Load(); n != 2 {
							t.Fatalf("key %d was admitted %d times, want 2", i, n)
						}
					}
					if items := next().Stats().Items; items < 100 {
						t.Fatalf("%d items hold the account: it did not spill", items)
					}
					var late atomic.Int32
					atOnce(300, func(i int) {
						if ok, _ := take(t, next(), key(fmt.Sprint("late", i))...); ok {
							late.Add(1)
						}
					})
					if late.Load() != 100 {
						t.Fatalf("%d more keys were admitted, want the account's last 100", late.Load())
					}
					clock.pass(time.Minute)
				}
			})
		})
	}
}

func TestASpilledKeyKeepsItsCountWhenItsAccountEmpties(t *testing.T) {
	onEveryStore(t, func(t *testing.T, next func() *counters.Limiter, clock *clock) {
		key := tiers(counters.FirstRequest, 2, 10_000)
		atOnce(1100, func(i int) { take(t, next(), key(fmt.Sprint(i))...) })
		clock.pass(30 * sec)
		wantAdmitted(t, 2, 3, next, key("late")...)
		clock.pass(40 * sec)
		wantAdmitted(t, 0, 3, next, key("late")...)
		clock.pass(20 * sec)
		wantAdmitted(t, 2, 3, next, key("late")...)
	})
}

func TestAnAccountStopsSpillingThoughSomeSpilledKeysStayActive(t *testing.T) {
	for _, algorithm := range []counters.Algorithm{counters.FirstRequest, counters.Sliding} {
		onEveryNode(t, func(t *testing.T, c *cluster) {
			l, key := c.replica(), tiers(algorithm, 4, 100_000)
			atOnce(1100, func(i int) { take(t, l, key(fmt.Sprint(i))...) })
			for i := range 12 { // their windows overlap, so one is always open
				c.clock.pass(30 * sec)
				take(t, l, key(fmt.Sprint("active", i%2))...)
				take(t, l, key("active0")...)
			}
			before := l.Stats().Commits
			wantAdmitted(t, 4, 5, inTurn(l), key("new")...)
			if commits := l.Stats().Commits - before; commits != 4 {
				t.Errorf("%s: a new key's four requests took %d commits, so it has spilled", algorithm, commits)
			}
			left := 4 - int(used(t, l, key("active0")[0]))
			if left > 2 {
				t.Errorf("%s: the active key has %d left", algorithm, left)
			}
			wantAdmitted(t, left, 5, inTurn(l, c.replica()), key("active0")...)
		})
	}
}

// The order is: a replica reads the account while it has room; it fills, and a late key spills
// and spends its quota; that replica, cut off, opens the key's counter in its old copy.
func TestACounterOpenedInAnOldCopyDoesNotHideTheOneThatSpilled(t *testing.T) {
	for _, window := range []string{"1m", "1d"} {
		onEveryNode(t, func(t *testing.T, c *cluster) {
			perKey, perAccount := meter("key", counters.FirstRequest, window), meter("account", counters.FirstRequest, window)
			key := func(id string) []counters.Charge {
				subject := counters.Bounded("key", id)
				return []counters.Charge{
					{Meter: perKey, Subject: subject, Owner: acme, OtherOwner: subject, Limit: 100, Cost: 1},
					{Meter: perAccount, Subject: acme, Owner: acme, Limit: 100_000, Cost: 1},
				}
			}
			stale, store := c.faultyReplica()
			other := c.replica()
			wantAdmitted(t, 1, 1, inTurn(stale), key("early")...)
			atOnce(1100, func(i int) { take(t, other, key(fmt.Sprint(i))...) })
			wantAdmitted(t, 90, 90, inTurn(other), key("late")...)

			store.down.Store(true)
			wantAdmitted(t, 1, 1, inTurn(stale), key("late")...)
			store.down.Store(false)
			wantAdmitted(t, 1, 1, inTurn(stale), key("early")...) // which saves its copy
			c.clock.pass(sec)
			wantAdmitted(t, 9, 30, inTurn(other, stale, c.replica()), key("late")...)
		})
	}
}

// moving returns a key's charge as it is made under each of a policy's two layouts.
func moving(l *counters.Limiter, m *counters.Meter, subject counters.Subject, withAccount bool) counters.Charge {
	c := counters.Charge{Meter: m, Subject: subject, Owner: counters.Bounded("key", "a"), OtherOwner: acme, Limit: 10, Cost: 1}
	if withAccount {
		c.Owner, c.OtherOwner = c.OtherOwner, c.Owner
	}
	c.MovedUntil = l.Controls().MovedUntil(counters.Bounded(fmt.Sprint(!withAccount)))
	return c
}

func TestACounterOutlastsAChangeOfOwnerAndTheChangeBack(t *testing.T) {
	key := counters.Bounded("key", "a")
	for _, subject := range []counters.Subject{key, key.And(counters.Unbounded("header", "x"))} {
		for _, window := range []string{"1m", "1d"} {
			for _, withAccount := range []bool{false, true} {
				onEveryNode(t, func(t *testing.T, c *cluster) {
					m, l := meter("key", counters.FirstRequest, window), c.replica()
					restartWithAnEdit := func() {
						l.NoteMove(counters.Bounded(fmt.Sprint(withAccount)))
						testkit.Must(t, l.HandOver(t.Context()))
						l, withAccount = c.replica(), !withAccount
					}
					wantAdmitted(t, 3, 3, inTurn(l), moving(l, m, subject, withAccount))
					restartWithAnEdit()
					wantAdmitted(t, 3, 3, inTurn(l), moving(l, m, subject, withAccount))
					restartWithAnEdit()
					wantAdmitted(t, 4, 10, inTurn(l), moving(l, m, subject, withAccount))
				})
			}
		}
	}
}

func TestASlidingCounterThatNeverClosesMovesToItsNewOwnerWithItsCount(t *testing.T) {
	onEveryStore(t, func(t *testing.T, next func() *counters.Limiter, clock *clock) {
		m, key, l := meter("key", counters.Sliding, "50m"), counters.Bounded("key", "a"), next()
		wantAdmitted(t, 1, 1, inTurn(l), moving(l, m, key, false))
		l.NoteMove(counters.Bounded("false"))
		for range 18 {
			clock.pass(10 * time.Minute)
			_, got := take(t, l, moving(l, m, key, true))
			if want := min(1+int64(clock.now().Sub(start)/(10*time.Minute)), 5); got[0].Used != want {
				t.Fatalf("after %s, %d are used, want %d", clock.now().Sub(start), got[0].Used, want)
			}
		}
	})
}

// cupo usage does this, with an item for each policy.
func TestOneReadCanLookForCountersInManyItems(t *testing.T) {
	onEveryStore(t, func(t *testing.T, next func() *counters.Limiter, _ *clock) {
		m, reads := meter("key", counters.FirstRequest, "1d"), make([]counters.Charge, 30)
		for i := range reads {
			reads[i] = single(m, fmt.Sprint(i), 10)
			reads[i].OtherOwner, reads[i].Cost = acme, 0
		}
		last := reads[len(reads)-1]
		last.Owner, last.OtherOwner, last.Cost = last.OtherOwner, last.Owner, 1
		wantAdmitted(t, 3, 3, next, last)
		if _, got := take(t, next(), reads...); got[len(got)-1].Used != 3 {
			t.Errorf("the last counter shows %d used, want 3", got[len(got)-1].Used)
		}
	})
}
