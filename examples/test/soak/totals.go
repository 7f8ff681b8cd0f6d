package main

import (
	"errors"
	"fmt"
	"maps"
	"net/http"
	"slices"
	"strings"
	"time"

	"github.com/cupo-ratelimit/cupo/examples/internal/quota"
)

// An exchange is a request and its reply.
type exchange struct {
	path   string
	status int   // 0 if there was no reply
	closes int64 // the Unix time at which the key's window ends
	sent   time.Time
	took   time.Duration
}

// replyTotals sums up the replies as they come, so that its size does not depend on the rate.
type replyTotals struct {
	limit          int
	ticks          map[int64]*traffic // by when the replies came, in Unix milliseconds
	quotas         map[quotaID]*quota.Tally
	localPeriods   []localPeriod
	madeUpAdmitted int // admitted with a made-up key
}

const tick = 100 * time.Millisecond

type traffic struct {
	requests, errors int
	slowest          time.Duration
}

func (t *traffic) add(more traffic) {
	t.requests, t.errors, t.slowest = t.requests+more.requests, t.errors+more.errors, max(t.slowest, more.slowest)
}

// A quotaID names a quota: one key's limit in one window.
type quotaID struct {
	path   string
	closes int64
}

func newReplyTotals(limit int) *replyTotals {
	return &replyTotals{limit: limit, ticks: map[int64]*traffic{}, quotas: map[quotaID]*quota.Tally{}}
}

func entry[K comparable, V any](m map[K]*V, key K) *V {
	if m[key] == nil {
		m[key] = new(V)
	}
	return m[key]
}

func (l *replyTotals) add(e exchange) {
	one, keyed := traffic{requests: 1, slowest: e.took}, strings.HasPrefix(e.path, keyPath)
	switch {
	case keyed && e.status == http.StatusOK:
		entry(l.quotas, quotaID{e.path, e.closes}).Admitted++
	case keyed && e.status == http.StatusTooManyRequests:
		entry(l.quotas, quotaID{e.path, e.closes}).Refused++
	case e.path == madeUpPath && e.status == http.StatusOK:
		l.madeUpAdmitted++
	case e.path == madeUpPath && e.status == http.StatusUnauthorized, e.path == guestPath && e.status == http.StatusOK:
	default:
		one.errors = 1
	}
	entry(l.ticks, e.sent.Add(e.took).Truncate(tick).UnixMilli()).add(one)
}

// A faultSummary is what happened under one kind of fault, or under none.
type faultSummary struct {
	traffic
	guarantee
	periods, quotas int
	localDecisions  int // decisions made without memcached
	mostOver        int // the most that a key was admitted past its limit in a window
	mostUnder       int // the most that a key had left when it was refused, if every failed request was charged
	pastBound       int // quotas admitted past their bound
	endedShort      int // quotas that refused with more left than their bound allows
}

const noFault = "no fault"

// A report is the outcome of a soak, by kind of fault.
type report struct {
	limit, madeUpAdmitted int
	summaries             map[string]*faultSummary
}

// check holds the replies to the guarantee of the fault that was in force when they came.
func (l *replyTotals) check(periods []faultPeriod) report {
	v := report{limit: l.limit, madeUpAdmitted: l.madeUpAdmitted, summaries: map[string]*faultSummary{noFault: {}}}
	for _, e := range periods {
		f := entry(v.summaries, e.name)
		f.guarantee = e.guarantee
		f.periods++
	}
	// during gives the summary for a span of time, and its bound. A span that overlaps two
	// fault periods gets both their allowances, and is listed under the larger.
	during := func(from, until time.Time) (f *faultSummary, allowed guarantee) {
		f = v.summaries[noFault]
		for _, e := range periods {
			if e.overlaps(from, until) {
				allowed.extra, allowed.short = allowed.extra+e.extra, allowed.short+e.short
				if e.extra >= f.extra {
					f = v.summaries[e.name]
				}
			}
		}
		return f, allowed
	}

	for at, t := range l.ticks {
		f, _ := during(time.UnixMilli(at), time.UnixMilli(at).Add(tick))
		f.add(*t)
	}
	for _, s := range l.localPeriods {
		f, _ := during(s.from, s.until)
		for _, e := range periods { // readings are a second apart, so one may span two faults
			if e.alone && e.overlaps(s.from, s.until) {
				f = v.summaries[e.name]
			}
		}
		f.localDecisions += s.decisions
	}
	for id, q := range l.quotas {
		closes := time.Unix(id.closes, 0)
		f, allowed := during(closes.Add(-window), closes)
		f.quotas++
		f.mostOver = max(f.mostOver, q.Excess(l.limit))
		if q.Excess(l.limit+timesLimit(allowed.extra, l.limit)) > 0 {
			f.pastBound++
		}
		// A request that failed may have been charged. Its failure can come a second late.
		q.Lost = l.errorsIn(closes.Add(-window), closes.Add(time.Second))
		if q.RefusedEarly(l.limit) {
			f.mostUnder = max(f.mostUnder, l.limit-q.Admitted-q.Lost)
		}
		if q.RefusedEarly(l.limit - timesLimit(allowed.short, l.limit)) {
			f.endedShort++
		}
	}
	return v
}

func timesLimit(times float64, limit int) int { return int(times * float64(limit)) }

func (l *replyTotals) errorsIn(from, until time.Time) (n int) {
	for at := from; at.Before(until); at = at.Add(tick) {
		if t := l.ticks[at.UnixMilli()]; t != nil {
			n += t.errors
		}
	}
	return n
}

func (v report) print() {
	t := newTable(fmt.Sprintf("A quota is one key's %d in one window. Made-up keys admitted: %d.", v.limit, v.madeUpAdmitted),
		"fault\ttimes\trequests\terrors\tslowest\tdecided alone\tquotas\tmost over\tbound\tpast bound\tmost under\tended short")
	defer t.Flush()
	for _, name := range slices.Sorted(maps.Keys(v.summaries)) {
		f := v.summaries[name]
		t.row("%s\t%d\t%d\t%d\t%s\t%d\t%d\t%d\t%d\t%d\t%d\t%d",
			name, f.periods, f.requests, f.errors, ms(f.slowest), f.localDecisions, f.quotas, f.mostOver, timesLimit(f.extra, v.limit), f.pastBound, f.mostUnder, f.endedShort)
	}
}

func (v report) err() error {
	var errs []error
	complain := func(n int, what string) {
		if n > 0 {
			errs = append(errs, fmt.Errorf("%d %s", n, what))
		}
	}
	complain(v.madeUpAdmitted, "made-up keys were admitted")
	quotas := 0
	for _, name := range slices.Sorted(maps.Keys(v.summaries)) {
		f := v.summaries[name]
		quotas += f.quotas
		complain(f.pastBound, "quotas were exceeded past their bound, with "+name)
		complain(f.endedShort, "quotas ended short, with "+name)
		if !f.alone {
			complain(f.localDecisions, "requests found memcached down when it was at most short of CPU, with "+name)
		}
		if !f.failures {
			complain(f.errors, "requests failed, with "+name)
		}
	}
	if quotas == 0 {
		errs = append(errs, errors.New("no request was counted"))
	}
	return errors.Join(errs...)
}
