//go:build !short

package e2e

import (
	"testing"
	"time"
	_ "time/tzdata" // the machine may have no zones of its own

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
)

// These tests sleep because time passing is what they test. What they assert
// holds however late a request is, as it is reckoned from the requests' own times.

func TestARetryAfterTheWaitGivenPasses(t *testing.T) {
	forEach(t, "first-request sliding calendar bucket", func(t *testing.T, path string) {
		c := as(t, features(t), freshKey())
		for range 2 {
			var r reply
			testkit.Eventually(t, "a refusal", func() bool {
				r = c.get("/brief" + path)
				return r.status != 200
			})
			wait := r.wantRefusal(2).number("Retry-After")
			if wait < 1 || wait > 2 {
				t.Fatalf("want a wait of 1 or 2 s, got %s", r)
			}
			time.Sleep(time.Duration(wait) * time.Second)
			c.get("/brief" + path).want(200)
		}
	})
}

func TestAWindowOfASecondLastsASecondAndRefusalsDoNotLengthenIt(t *testing.T) {
	t.Parallel()
	c := as(t, features(t), freshKey())
	opening := c.get("/brief/second").want(200)
	// Windows of a little over a second each open at another point of memcached's second.
	for opened := 0; opened < 5; time.Sleep(70 * time.Millisecond) {
		r := c.get("/brief/second")
		if r.status == 200 {
			if lasted := r.received.Sub(opening.sent); lasted < time.Second-time.Millisecond {
				t.Fatalf("the window lasted at most %s", lasted)
			}
			opening = r
			opened++
			continue
		}
		r.wantRefusal(1).want(429, "Retry-After: 1")
		if lasted := r.sent.Sub(opening.received); lasted > time.Second {
			t.Fatalf("still refused after %s", lasted)
		}
	}
}

func TestASlidingWindowFreesEachRequestOneWindowAfterIt(t *testing.T) {
	t.Parallel()
	const window = 6 * time.Second
	c := as(t, features(t), freshKey())
	first := c.get("/slides").want(200, "RateLimit-Reset: 6")
	time.Sleep(window * 2 / 3)
	second := c.get("/slides").want(200)
	time.Sleep(time.Until(first.received.Add(window)))
	// A fixed window would have room for two now.
	c.get("/slides").want(200, "RateLimit-Remaining: 0")
	c.get("/slides").wantRefusal(2).wantResetAfter(second, window)
}

func TestABucketShowsItsBurstAndRefillsAtItsRate(t *testing.T) {
	t.Parallel()
	s := features(t)
	c := as(t, s, freshKey())
	first := c.get("/bucket").want(200, "RateLimit-Limit: 3", "RateLimit-Remaining: 2", `RateLimit-Policy: "key";q=10;w=36000`)
	c.allows(2, "/bucket").wantRefusal(3).wantResetAfter(first, time.Hour)

	c = as(t, s, onPlan)
	first = c.get("/bucket").want(200, "RateLimit-Limit: 6", `RateLimit-Policy: "key";q=1;w=36000`)
	c.allows(5, "/bucket").wantRefusal(6).wantResetAfter(first, 10*time.Hour)
}

func TestDaysWeeksAndMonthsEndAtMidnightInTheirZone(t *testing.T) {
	t.Parallel()
	c := as(t, features(t), freshKey())
	awaitTimeLeftIn(time.Hour)
	for _, window := range []struct {
		path, zone string
		opensOn    func(day time.Time) bool
	}{
		{"/long/day", "America/Bogota", func(time.Time) bool { return true }},
		{"/long/week", "Europe/Madrid", func(day time.Time) bool { return day.Weekday() == time.Monday }},
		{"/long/month", "Australia/Sydney", func(day time.Time) bool { return day.Day() == 1 }},
	} {
		zone, err := time.LoadLocation(window.zone)
		testkit.Must(t, err)
		now := time.Now().In(zone)
		end := time.Date(now.Year(), now.Month(), now.Day()+1, 0, 0, 0, 0, zone)
		for !window.opensOn(end) {
			end = end.AddDate(0, 0, 1)
		}
		c.allows(1, window.path).wantRefusal(1).wantReset(end, end)
	}
}

func TestAWindowOf31DaysIsKeptByMemcached(t *testing.T) {
	t.Parallel()
	c := as(t, features(t), freshKey())
	first := c.get("/long/days31").want(200)
	// The replica that did not count it can know of it only from memcached.
	for range 6 {
		c.get("/long/days31").wantRefusal(1).wantResetAfter(first, 31*24*time.Hour)
	}
}
