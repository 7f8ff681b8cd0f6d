package counters_test

import (
	"flag"
	"os"
	"testing"
	"time"

	"pgregory.net/rapid"

	"github.com/cupo-ratelimit/cupo/counters"
)

func TestMain(m *testing.M) {
	// The same cases every run, unless -rapid.seed asks for others.
	if err := flag.Set("rapid.seed", "1"); err != nil {
		panic(err)
	}
	os.Exit(m.Run())
}

// A model is one limit done the naive way: it keeps every admission, and finds
// waits by trying each millisecond.
type model struct {
	algorithm           counters.Algorithm
	window, limit, size int64
	admissions          []admission
}

type admission struct{ at, cost int64 }

func (m *model) used(now int64) (used int64) {
	var opened, debt, last int64
	for i, a := range m.admissions {
		switch m.algorithm {
		case counters.FirstRequest:
			if i == 0 || a.at >= opened+m.window {
				opened = a.at
			}
			if now < opened+m.window {
				used += a.cost
			}
		case counters.Calendar:
			if a.at/m.window == now/m.window {
				used += a.cost
			}
		case counters.Sliding:
			if now < a.at+m.window {
				used += a.cost
			}
		case counters.Bucket: // debt is in tokens times the window
			debt, last = max(debt-(a.at-last)*m.limit, 0)+a.cost*m.window, a.at
			used = (max(debt-(now-last)*m.limit, 0) + m.window - 1) / m.window
		}
	}
	return used
}

func (m *model) waitUntilUsed(atMost, now int64) time.Duration {
	wait := int64(1)
	for m.used(now+wait) > atMost {
		wait++
	}
	return time.Duration(wait) * ms
}

func TestAnyMixOfLimitsAgreesWithTheNaiveModel(t *testing.T) {
	t.Run("in process", func(outer *testing.T) {
		rapid.Check(outer, func(t *rapid.T) {
			c := &cluster{t: outer}
			agreeWithModel(t, inTurn(c.replicaOn(nil, c.clock.now)), &c.clock)
		})
	})
	for _, kind := range nodeKinds() {
		t.Run(kind.name, func(outer *testing.T) {
			shared := kind.start(outer, time.Now)
			rapid.Check(outer, func(t *rapid.T) {
				shared.flush()
				c := &cluster{t: outer, node: shared}
				agreeWithModel(t, inTurn(c.replica(), c.replica()), &c.clock)
			})
		})
	}
}

func agreeWithModel(t *rapid.T, next func() *counters.Limiter, clock *clock) {
	var models []*model
	var charges []counters.Charge
	for _, name := range []string{"a", "b", "c"}[:rapid.IntRange(1, 3).Draw(t, "limits")] {
		m := &model{algorithm: rapid.SampledFrom(algorithms).Draw(t, "algorithm"), window: 1000, limit: rapid.Int64Range(3, 9).Draw(t, "limit")}
		c := single(meter(name, m.algorithm, "1s"), name, m.limit)
		if m.size = m.limit; m.algorithm == counters.Bucket {
			m.size = rapid.Int64Range(3, 9).Draw(t, "burst")
			c.Burst = m.size
		}
		if rapid.Bool().Draw(t, "shares an item") {
			c.Owner = acme
		}
		models, charges = append(models, m), append(charges, c)
	}
	for range 30 {
		clock.pass(time.Duration(rapid.SampledFrom([]int{0, 0, 1, 99, 100, 250, 333, 999, 1000}).Draw(t, "pause")) * ms)
		now, cost := clock.now().UnixMilli(), rapid.Int64Range(0, 3).Draw(t, "cost")
		fits := true
		for i, m := range models {
			charges[i].Cost = cost
			fits = fits && m.used(now)+cost <= m.size
		}
		admitted, results := take(t, next(), charges...)
		if admitted != fits {
			t.Fatalf("admitted %t, want %t", admitted, fits)
		}
		explained := false
		for i, m := range models {
			if admitted && cost > 0 {
				m.admissions = append(m.admissions, admission{now, cost})
			}
			got, used := results[i], m.used(now)
			if !admitted && !got.Refused {
				continue // it may come from a replica's cached copy
			}
			explained = true
			want := got.Wait
			if got.Refused {
				want = m.waitUntilUsed(m.size-cost, now)
			} else if used > 0 {
				want = m.waitUntilUsed(used-1, now)
			}
			// A refusal from the cached copy may not know of a longer wait.
			if admitted && (got.Remaining != m.size-used || got.Wait != want) || got.Wait > want || got.Remaining < m.size-used {
				t.Fatalf("limit %d: got %+v, want %d remaining and a wait of %s", i, got, m.size-used, want)
			}
			if one, other := next(), next(); one == other && (got.Remaining != m.size-used || got.Wait != want) {
				t.Fatalf("limit %d: refused with %+v, want %d remaining and a wait of %s", i, got, m.size-used, want)
			}
		}
		if !explained {
			t.Fatalf("no limit says why the request was refused: %+v", results)
		}
	}
}

func TestALargeSlidingLimitIsNeverExceededAndBarelyEarly(t *testing.T) {
	const limit, window = 2000, 10_000
	c := &cluster{t: t}
	l, charge := c.replicaOn(nil, c.clock.now), single(meter("key", counters.Sliding, "10s"), "a", limit)
	var admissions []int64
	within := func(span, now int64) (n int) {
		for n < len(admissions) && admissions[len(admissions)-1-n] > now-span {
			n++
		}
		return n
	}
	for now := int64(0); now < 4*window; now += 3 {
		c.clock.set(time.Duration(now) * ms)
		if admitted, _ := take(t, l, charge); admitted {
			if admissions = append(admissions, now); within(window, now) > limit {
				t.Fatalf("at %d ms the window holds more than the limit", now)
			}
		} else if within(window+window/250, now) < limit {
			t.Fatalf("at %d ms a request was refused more than 1/250 of the window early", now)
		}
	}
}
