package counters_test

import (
	"context"
	"errors"
	"fmt"
	"sync"
	"sync/atomic"
	"testing"
	"testing/synctest"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/counters/memstore"
)

// atOnce runs n requests from many goroutines.
func atOnce(n int, request func(i int)) {
	var sent atomic.Int64
	var all sync.WaitGroup
	for range min(n, 200) {
		all.Go(func() {
			for i := int(sent.Add(1)); i <= n; i = int(sent.Add(1)) {
				request(i - 1)
			}
		})
	}
	all.Wait()
}

func TestABurstIsAdmittedExactlyWithEachRemainingOnce(t *testing.T) {
	for _, algorithm := range algorithms {
		t.Run(algorithm.String(), func(t *testing.T) {
			onEveryStore(t, func(t *testing.T, next func() *counters.Limiter, _ *clock) {
				key := tiers(algorithm, 300, 600)
				var seen [300]atomic.Int32
				atOnce(2000, func(int) {
					if admitted, results := take(t, next(), key("a")...); admitted {
						seen[results[0].Remaining].Add(1)
					}
				})
				for remaining := range seen {
					if n := seen[remaining].Load(); n != 1 {
						t.Fatalf("%d admitted requests were told that %d remain", n, remaining)
					}
				}
				wantAdmitted(t, 300, 310, next, key("b")...)
				if admitted, results := take(t, next(), key("c")...); admitted || results[0].Refused || !results[1].Refused {
					t.Fatalf("the third key got %t and %+v, want the account's refusal", admitted, results)
				}
			})
		})
	}
}

func TestEightReplicasOnOneHotItemAreExactThroughItsLog(t *testing.T) {
	for _, algorithm := range algorithms {
		onEveryNode(t, func(t *testing.T, c *cluster) {
			replicas := make([]*counters.Limiter, 8)
			for i := range replicas {
				replicas[i] = c.replica()
			}
			const limit = 3000
			key := tiers(algorithm, limit, limit)
			var seen [limit]atomic.Int32
			var all sync.WaitGroup
			var appends uint64
			for i, l := range replicas {
				all.Go(func() {
					for range 500 {
						if admitted, results := take(t, l, key(fmt.Sprint(i))...); admitted {
							seen[results[1].Remaining].Add(1)
						}
					}
				})
			}
			all.Wait()
			for remaining := range seen {
				if n := seen[remaining].Load(); n != 1 {
					t.Fatalf("%s: %d admitted requests were told that %d remain", algorithm, n, remaining)
				}
			}
			for _, l := range replicas {
				appends += l.Stats().Appends
			}
			if appends == 0 {
				t.Errorf("%s: no commit went to the log", algorithm)
			}
		})
	}
}

func TestARefusalInOneItemChargesNoOther(t *testing.T) {
	for _, algorithm := range algorithms {
		t.Run(algorithm.String(), func(t *testing.T) {
			onEveryStore(t, func(t *testing.T, next func() *counters.Limiter, _ *clock) {
				key, global := meter("key", algorithm, "1m"), single(meter("global", algorithm, "1m"), "everyone", 50)
				global.Breadth = 1
				var admitted [10]atomic.Int64
				atOnce(500, func(i int) {
					if ok, _ := take(t, next(), global, single(key, fmt.Sprint(i%10), 100)); ok {
						admitted[i%10].Add(1)
					}
				})
				var total int64
				for i := range admitted {
					total += admitted[i].Load()
					if n := used(t, next(), single(key, fmt.Sprint(i), 100)); n != admitted[i].Load() {
						t.Errorf("key %d was admitted %d times and charged %d", i, admitted[i].Load(), n)
					}
				}
				if total != 50 {
					t.Errorf("%d were admitted, want 50", total)
				}
			})
		})
	}
}

func TestARefusalTellsOfEveryItemsWait(t *testing.T) {
	onEveryStore(t, func(t *testing.T, next func() *counters.Limiter, _ *clock) {
		both := []counters.Charge{single(perMinute, "a", 1), single(meter("hour", counters.FirstRequest, "1h"), "b", 1)}
		wantAdmitted(t, 1, 1, next, both...)
		if _, got := take(t, next(), both...); !got[0].Refused || got[0].Wait != time.Minute || !got[1].Refused || got[1].Wait != time.Hour {
			t.Fatalf("got %+v, want waits of a minute and an hour", got)
		}
	})
}

func TestAReservationNamesTheLongestRefusals(t *testing.T) {
	l, hourly := (&cluster{t: t}).replicaOn(nil, time.Now), meter("hour", counters.FirstRequest, "1h")
	charges := []counters.Charge{single(perMinute, "a", 2), single(hourly, "b", 2), single(hourly, "c", 1)}
	charges[2].Shadow = true
	for i, want := range []counters.Reservation{
		{Admitted: true, RefusedBy: -1, ShadowRefusedBy: -1},
		{Admitted: true, RefusedBy: -1, ShadowRefusedBy: 2},
		{RefusedBy: 1, ShadowRefusedBy: 2},
	} {
		if got, err := l.Take(t.Context(), charges, counters.Fail); got != want || err != nil {
			t.Errorf("request %d: got %+v, %v; want %+v", i, got, err, want)
		}
	}
}

func TestEachShadowLimitCountsAsIfItAloneWereEnforced(t *testing.T) {
	onEveryStore(t, func(t *testing.T, next func() *counters.Limiter, _ *clock) {
		charges := []counters.Charge{single(perMinute, "a", 40)}
		for _, limit := range []int64{5, 10, 20} {
			shadow := single(meter(fmt.Sprint("shadow", limit), counters.FirstRequest, "1m"), "a", limit)
			shadow.Shadow = true
			charges = append(charges, shadow)
		}
		var refusals [4]atomic.Int64
		atOnce(50, func(int) {
			admitted, results := take(t, next(), charges...)
			for i, result := range results {
				if admitted && result.Refused {
					refusals[i].Add(1)
				}
			}
		})
		for i, c := range charges {
			if n := used(t, next(), c); n != c.Limit || refusals[i].Load() != 40-c.Limit {
				t.Errorf("the limit of %d counted %d, and would have refused %d of the 40 admitted", c.Limit, n, refusals[i].Load())
			}
		}
	})
}

// The order is: one request's swap is held up; a second request queues behind it, and
// is cancelled; the swap goes on.
func TestARequestThatEndsInTheQueueIsNotCharged(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		c, proceed := &cluster{t: t}, make(chan struct{})
		l := c.replicaOn(memstore.NewServer("node", c.clock.now).Connect(func(command memstore.Command, _ string, deliver func()) error {
			if command == memstore.Swap {
				<-proceed
			}
			deliver()
			return nil
		}), c.clock.now)
		charge := single(perMinute, "a", 10)
		go take(t, l, charge)
		synctest.Wait()

		ctx, cancel := context.WithCancel(t.Context())
		ended := make(chan error, 1)
		go func() {
			_, err := l.Take(ctx, []counters.Charge{charge}, counters.CountLocally)
			ended <- err
		}()
		synctest.Wait()
		if len(ended) > 0 {
			t.Error("the second request did not queue")
		}
		cancel()
		close(proceed)
		if err := <-ended; !errors.Is(err, context.Canceled) {
			t.Errorf("got %v, want the context's error", err)
		}
		if n := used(t, l, charge); n != 1 {
			t.Errorf("%d were charged, want 1", n)
		}
	})
}

func TestRepeatedRefusalsWriteNothing(t *testing.T) {
	onEveryNode(t, func(t *testing.T, c *cluster) {
		l := c.replica()
		wantAdmitted(t, 3, 500, inTurn(l), single(perMinute, "a", 3))
		if commits := l.Stats().Commits; commits != 3 {
			t.Errorf("%d commits, want 3", commits)
		}
	})
}

func TestACallThatEndsWhileItsWritesAreInFlightIsRefunded(t *testing.T) {
	for _, algorithm := range algorithms {
		onEveryNode(t, func(t *testing.T, c *cluster) {
			l, store := c.faultyReplica()
			m := meter("key", algorithm, "1m")
			charges := []counters.Charge{single(m, "a", 10), single(m, "b", 10)}
			wantAdmitted(t, 1, 1, inTurn(l), charges...)
			for lastSwap := range charges {
				ctx, giveUp := context.WithCancel(t.Context())
				swaps := 0
				store.beforeSwap = func() {
					if swaps++; swaps > lastSwap {
						giveUp()
					}
				}
				if _, err := l.Take(ctx, charges, counters.Fail); !errors.Is(err, context.Canceled) {
					t.Errorf("got %v, want the context's error", err)
				}
				giveUp()
			}
			if a, b := used(t, c.replica(), charges[0]), used(t, c.replica(), charges[1]); a != 1 || b != 1 {
				t.Errorf("%s: the counters hold %d and %d, want 1", algorithm, a, b)
			}
		})
	}
}

func TestAWindowOverThirtyDaysIsKept(t *testing.T) {
	onEveryNode(t, func(t *testing.T, c *cluster) {
		charge := single(meter("key", counters.FirstRequest, "31d"), "a", 1)
		wantAdmitted(t, 1, 1, inTurn(c.replicaOn(c.store(), time.Now)), charge)
		wantAdmitted(t, 0, 1, inTurn(c.replicaOn(c.store(), time.Now)), charge)
	})
}
