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

func TestAShadowLimitCountsAsIfEnforcedAndRefusesNothing(t *testing.T) {
	onEveryStore(t, func(t *testing.T, next func() *counters.Limiter, _ *clock) {
		charges := tiers(counters.FirstRequest, 2, 5)("a")
		charges[0].Shadow = true
		for i := range 6 {
			admitted, got := take(t, next(), charges...)
			if admitted != (i < 5) || got[0].Refused != (i >= 2) {
				t.Fatalf("request %d: admitted %t with %+v", i, admitted, got)
			}
		}
		if n := used(t, next(), charges[0]); n != 2 {
			t.Errorf("the shadow limit counted %d, want 2", n)
		}
	})
}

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

func TestAFloodOfUnboundedSubjectsStaysInBudgetAndSparesTheOthers(t *testing.T) {
	const memory = 1 << 20
	l := counters.New(counters.Options{Memory: memory})
	defer l.Close()
	hourly := meter("key", counters.FirstRequest, "1h")
	bounded := single(hourly, "a", 1)
	wantAdmitted(t, 1, 2, inTurn(l), bounded)
	for i := range 50_000 {
		s := counters.Unbounded("ip", fmt.Sprint(i))
		take(t, l, counters.Charge{Meter: hourly, Subject: s, Owner: s, Limit: 5, Cost: 1})
	}
	if stats := l.Stats(); stats.Bytes > memory*5/4 || stats.Evictions == 0 {
		t.Errorf("after the flood: %+v", stats)
	}
	wantAdmitted(t, 0, 1, inTurn(l), bounded)
}

func TestAWindowOverThirtyDaysIsKept(t *testing.T) {
	onEveryNode(t, func(t *testing.T, c *cluster) {
		charge := single(meter("key", counters.FirstRequest, "31d"), "a", 1)
		wantAdmitted(t, 1, 1, inTurn(c.replicaOn(c.store(), time.Now)), charge)
		wantAdmitted(t, 0, 1, inTurn(c.replicaOn(c.store(), time.Now)), charge)
	})
}
