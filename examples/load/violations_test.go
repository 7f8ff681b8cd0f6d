package main

import (
	"cmp"
	"fmt"
	"math/rand/v2"
	"net/http"
	"slices"
	"strings"
	"testing"
	"time"
)

// A limiter is the tiered policy, with room for a flaw.
type limiter struct {
	window       time.Duration
	extra        func(c counter, now time.Duration) int // added to a limit
	madeUpStatus int                                    // the status for a made-up key
	loses        float64                                // the share of replies that never arrive
	stalls       bool
}

// simulate runs the mix against a limiter that decides each request at a random
// moment of its flight, so not in the order sent.
func simulate(l limiter, rate int, duration time.Duration) *report {
	random := rand.New(rand.NewPCG(uint64(rate), uint64(duration)))
	flight := func() time.Duration {
		if l.stalls && random.IntN(20) == 0 {
			return time.Duration(random.Int64N(int64(2 * time.Second)))
		}
		return time.Duration(random.Int64N(int64(20 * time.Millisecond)))
	}
	callers := newMix(rate)
	type decision struct {
		*request
		at time.Duration
	}
	requests := make([]request, int(duration.Seconds())*rate)
	decisions := make([]decision, len(requests))
	for n := range requests {
		r := &requests[n]
		*r = callers.request(n)
		r.sent = time.Duration(n) * time.Second / time.Duration(rate)
		decisions[n] = decision{r, r.sent + flight()}
		r.answered = decisions[n].at + flight()
	}
	slices.SortFunc(decisions, func(a, b decision) int { return cmp.Compare(a.at, b.at) })

	used, closes := map[counter]int{}, map[counter]time.Duration{}
	for _, d := range decisions {
		now, counters := d.at.Truncate(time.Millisecond), countersOf(d.request)
		full := func(c counter) bool {
			limit := c.limit
			if l.extra != nil {
				limit += l.extra(c, now)
			}
			return now < closes[c] && used[c] >= limit
		}
		switch {
		case d.key == nil:
			d.status = cmp.Or(l.madeUpStatus, http.StatusUnauthorized)
		case slices.ContainsFunc(counters, full):
			d.status = http.StatusTooManyRequests
		default:
			d.status = http.StatusOK
			for _, c := range counters {
				if now >= closes[c] {
					used[c], closes[c] = 0, now+cmp.Or(l.window, window)
				}
				used[c]++
			}
		}
		if random.Float64() < l.loses {
			d.status = http.StatusServiceUnavailable
		}
	}
	return newReport(callers.groups, requests)
}

func TestACorrectLimiterPassesAtAnyRateAndDuration(t *testing.T) {
	// From 10 to 50 a second, one group or another sends just about its limit.
	for _, rate := range []int{1, 10, 11, 20, 30, 33, 34, 35, 50, 51, 150} {
		for _, seconds := range []int{1, 59, 61, 120, 200} {
			for _, l := range []limiter{{}, {stalls: true, loses: 0.02}} {
				if violations := simulate(l, rate, time.Duration(seconds)*time.Second).All.violations(); len(violations) > 0 {
					t.Errorf("%d a second for %d s, %+v: %v", rate, seconds, l, violations)
				}
			}
		}
	}
}

func TestEachFlawIsCaught(t *testing.T) {
	const under, over = "under-enforced", "over-enforced"
	offBy := func(extra int, name string, minute time.Duration) limiter {
		return limiter{extra: func(c counter, now time.Duration) int {
			if c.name == name && now/time.Minute == minute {
				return extra
			}
			return 0
		}}
	}
	for name, flaw := range map[string]struct {
		limiter
		want []string
	}{
		"one request too many":             {offBy(+1, "key", 0), []string{under}},
		"one request too few":              {offBy(-1, "key", 0), []string{over}},
		"one write too many":               {offBy(+1, "writes", 0), []string{under}},
		"one write too few":                {offBy(-1, "writes", 0), []string{over}},
		"one too many in the fifth minute": {offBy(+1, "key", 4), []string{under}},
		"one too few in the fifth minute":  {offBy(-1, "key", 4), []string{over}},
		"an account cut short":             {offBy(-200, "account", 0), []string{over}},
		"a window that ends early":         {limiter{window: window - 300*time.Millisecond}, []string{under}},
		"a window that ends late":          {limiter{window: window + 300*time.Millisecond}, []string{over}},
		"a made-up key let in":             {limiter{madeUpStatus: http.StatusOK}, []string{under}},
		"nearly everything lost":           {limiter{loses: 0.9}, []string{"too many to judge"}},
		"too many, then as many too few": {limiter{extra: func(_ counter, now time.Duration) int {
			return map[time.Duration]int{1: +1, 2: -1}[now/time.Minute]
		}}, []string{under, over}},
	} {
		t.Run(name, func(t *testing.T) {
			got := fmt.Sprint(simulate(flaw.limiter, 100, 5*time.Minute).Failure())
			for _, want := range flaw.want {
				if !strings.Contains(got, want) {
					t.Errorf("got %q, want %q", got, want)
				}
			}
		})
	}
}

func TestAllowedIsWhatTheLimitsComeTo(t *testing.T) {
	r := simulate(limiter{}, 100, 150*time.Second) // three windows
	for i, want := range []int{r.Groups[0].Sent, 3 * 60, 3 * 300, 2*300 + 60 + 150, 0} {
		if s := r.Groups[i]; s.Allowed != want {
			t.Errorf("%s: %d allowed, want %d", s.Name, s.Allowed, want)
		}
	}
}
