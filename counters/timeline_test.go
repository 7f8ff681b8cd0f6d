package counters_test

import (
	"strings"
	"testing"
	"time"
	_ "time/tzdata"

	"github.com/cupo-ratelimit/cupo/counters"
)

const (
	ms  = time.Millisecond
	sec = time.Second
	yes = true
	no  = false
)

func TestTimelines(t *testing.T) {
	type request struct {
		at          time.Duration
		limit, cost int64
		admitted    bool
		remaining   int64
		wait        time.Duration
	}
	for _, timeline := range []struct {
		name      string
		algorithm counters.Algorithm
		burst     int64
		requests  []request
	}{
		{"a window opens with its first request, and is half-open", counters.FirstRequest, 0, []request{
			{10 * sec, 2, 1, yes, 1, 60 * sec},
			{30 * sec, 2, 1, yes, 0, 40 * sec},
			{70*sec - ms, 2, 1, no, 0, ms},
			{70 * sec, 2, 1, yes, 1, 60 * sec},
		}},
		{"a calendar window ends on the minute", counters.Calendar, 0, []request{
			{50 * sec, 1, 1, yes, 0, 10 * sec},
			{59100 * ms, 1, 1, no, 0, 900 * ms},
			{60 * sec, 1, 1, yes, 0, 60 * sec},
		}},
		{"a sliding window frees each request a minute later", counters.Sliding, 0, []request{
			{0, 3, 1, yes, 2, 60 * sec},
			{20 * sec, 3, 2, yes, 0, 40 * sec},
			{30 * sec, 3, 2, no, 0, 50 * sec},
			{60 * sec, 3, 2, no, 1, 20 * sec},
			{60 * sec, 3, 1, yes, 0, 20 * sec},
		}},
		{"a bucket refills evenly, up to its burst", counters.Bucket, 3, []request{
			{0, 6, 3, yes, 0, 10 * sec},
			{4 * sec, 6, 2, no, 0, 16 * sec},
			{15 * sec, 6, 1, yes, 0, 5 * sec},
			{time.Hour, 6, 1, yes, 2, 10 * sec},
		}},
		{"changing the number keeps the count", counters.FirstRequest, 0, []request{
			{0, 2, 2, yes, 0, 60 * sec},
			{0, 2, 1, no, 0, 60 * sec},
			{0, 4, 1, yes, 1, 60 * sec},
			{sec, 1, 1, no, 0, 59 * sec},
		}},
		{"under a lowered limit, Remaining rises only once the count is below it", counters.Sliding, 0, []request{
			{0, 3, 1, yes, 2, 60 * sec},
			{sec, 3, 1, yes, 1, 59 * sec},
			{2 * sec, 3, 1, yes, 0, 58 * sec},
			{3 * sec, 1, 0, yes, 0, 59 * sec},
		}},
		{"cost 0 passes, and neither it nor a refusal opens a window", counters.FirstRequest, 0, []request{
			{0, 1, 0, yes, 1, 60 * sec},
			{10 * sec, 1, 2, no, 1, 60 * sec},
			{20 * sec, 1, 1, yes, 0, 60 * sec},
			{30 * sec, 1, 0, yes, 0, 50 * sec},
		}},
		{"a clock that steps back does not bring the last window back", counters.Calendar, 0, []request{
			{59 * sec, 1, 1, yes, 0, sec},
			{60 * sec, 1, 1, yes, 0, 60 * sec},
			{59 * sec, 1, 1, no, 0, 61 * sec},
		}},
		{"a clock that steps far back locks nobody out beyond one window", counters.Sliding, 0, []request{
			{time.Hour, 1, 1, yes, 0, 60 * sec},
			{0, 1, 1, no, 0, 60 * sec},
			{60 * sec, 1, 1, yes, 0, 60 * sec},
		}},
		{"the largest numbers do not overflow", counters.Bucket, 0, []request{
			{0, counters.MaxLimit, counters.MaxLimit, yes, 0, ms},
			{30 * sec, counters.MaxLimit, 0, yes, counters.MaxLimit / 2, ms},
		}},
	} {
		t.Run(timeline.name, func(t *testing.T) {
			onEveryStore(t, func(t *testing.T, next func() *counters.Limiter, clock *clock) {
				for i, r := range timeline.requests {
					clock.set(r.at)
					c := single(meter("key", timeline.algorithm, "1m"), "a", r.limit)
					c.Cost, c.Burst = r.cost, timeline.burst
					admitted, got := take(t, next(), c)
					if admitted != r.admitted || got[0].Remaining != r.remaining || got[0].Wait != r.wait {
						t.Fatalf("request %d: admitted %t with %+v, want %+v", i, admitted, got[0], r)
					}
				}
			})
		})
	}
}

func TestCalendarWindowsEndOnTheLocalClock(t *testing.T) {
	for _, c := range []struct{ window, zone, now, end string }{
		{"1h", "Asia/Kolkata", "2027-01-05T10:10:00+05:30", "2027-01-05T11:00:00+05:30"},
		{"1d", "America/Bogota", "2027-01-05T23:59:59-05:00", "2027-01-06T00:00:00-05:00"},
		{"24h", "America/Bogota", "2027-01-05T00:00:00-05:00", "2027-01-06T00:00:00-05:00"},
		{"1w", "UTC", "2027-01-03T23:00:00Z", "2027-01-04T00:00:00Z"},
		{"1w", "UTC", "2027-01-04T00:00:00Z", "2027-01-11T00:00:00Z"},
		{"1mo", "UTC", "2028-02-28T12:00:00Z", "2028-03-01T00:00:00Z"},
		{"3mo", "UTC", "2027-11-15T12:00:00Z", "2028-01-01T00:00:00Z"},
		// Days of 23 and 25 hours, and a month that holds a change.
		{"1d", "America/New_York", "2027-03-14T00:30:00-05:00", "2027-03-15T00:00:00-04:00"},
		{"1d", "America/New_York", "2027-11-07T00:30:00-04:00", "2027-11-08T00:00:00-05:00"},
		{"1mo", "Europe/Madrid", "2027-03-02T00:00:00+01:00", "2027-04-01T00:00:00+02:00"},
		// The repeated hour is a window of its own.
		{"1h", "America/New_York", "2027-11-07T01:30:00-04:00", "2027-11-07T01:00:00-05:00"},
		// Midnight is skipped, and then repeated.
		{"1d", "America/Havana", "2026-03-07T12:00:00-05:00", "2026-03-08T01:00:00-04:00"},
		{"1d", "America/Havana", "2026-10-31T12:00:00-04:00", "2026-11-01T00:00:00-04:00"},
		{"1d", "America/Havana", "2026-11-01T00:30:00-04:00", "2026-11-02T00:00:00-05:00"},
		{"1d", "America/Santiago", "2026-04-04T23:30:00-03:00", "2026-04-05T00:00:00-04:00"},
	} {
		zone, err := time.LoadLocation(c.zone)
		if err != nil {
			t.Fatal(err)
		}
		now, _ := time.Parse(time.RFC3339, c.now)
		l := (&cluster{t: t}).replicaOn(nil, func() time.Time { return now })
		_, got := take(t, l, single(zonedMeter("day", counters.Calendar, c.window, zone), "a", 5))
		if end := time.UnixMilli(got[0].Until).In(zone).Format(time.RFC3339); end != c.end {
			t.Errorf("%s in %s at %s ends at %s, want %s", c.window, c.zone, c.now, end, c.end)
		}
	}
}

func TestWindowsAreReadInAnySpelling(t *testing.T) {
	for text, want := range map[string]string{
		"1s": "1s", "60s": "1m", "90s": "90s", " 1 H ": "1h", "24h": "1d", "7d": "1w", "30d": "30d", "1mo": "1mo", "12MO": "12mo", //nolint:gocritic // the spaces are the point
		"0s": "between", "367d": "between", "60": "unit", "1.5h": "unit", "500ms": "unit", "": "unit", "1M": "minutes or months",
	} {
		w, err := counters.ParseWindow(text)
		if err == nil && w.String() != want || err != nil && !strings.Contains(err.Error(), want) {
			t.Errorf("ParseWindow(%q) = %v, %v; want %s", text, w, err, want)
		}
	}
}
