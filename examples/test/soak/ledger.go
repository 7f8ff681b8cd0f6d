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

// A ledger keeps totals, so that its size does not depend on the rate.
type ledger struct {
	limit     int
	ticks     map[int64]*traffic // by when the replies came, in Unix milliseconds
	quotas    map[quotaID]*quota.Tally
	spells    []spell
	strangers int // admitted with a made-up key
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

func newLedger(limit int) *ledger {
	return &ledger{limit: limit, ticks: map[int64]*traffic{}, quotas: map[quotaID]*quota.Tally{}}
}

func entry[K comparable, V any](m map[K]*V, key K) *V {
	if m[key] == nil {
		m[key] = new(V)
	}
	return m[key]
}

func (l *ledger) add(e exchange) {
	one, keyed := traffic{requests: 1, slowest: e.took}, strings.HasPrefix(e.path, keyPath)
	switch {
	case keyed && e.status == http.StatusOK:
		entry(l.quotas, quotaID{e.path, e.closes}).Admitted++
	case keyed && e.status == http.StatusTooManyRequests:
		entry(l.quotas, quotaID{e.path, e.closes}).Refused++
	case e.path == madeUpPath && e.status == http.StatusOK:
		l.strangers++
	case e.path == madeUpPath && e.status == http.StatusUnauthorized, e.path == guestPath && e.status == http.StatusOK:
	default:
		one.errors = 1
	}
	entry(l.ticks, e.sent.Add(e.took).Truncate(tick).UnixMilli()).add(one)
}

// A finding is what happened under one kind of trouble, or under none.
type finding struct {
	traffic
	promise
	episodes, quotas int
	alone            int // decisions made without memcached
	over             int // the most that a key was admitted past its limit in a window
	beyond           int // quotas admitted past their bound
	short            int // quotas that refused before they were used up, with no failed request to explain it
}

const noFault = "no fault"

type verdict struct {
	limit, strangers int
	findings         map[string]*finding
}

func (l *ledger) audit(episodes []episode) verdict {
	v := verdict{limit: l.limit, strangers: l.strangers, findings: map[string]*finding{noFault: {}}}
	for _, e := range episodes {
		f := entry(v.findings, e.name)
		f.promise = e.promise
		f.episodes++
	}
	// during gives the finding for a span of time, and its bound. A span that two
	// episodes touch has both their allowances, and is listed under the laxer.
	during := func(from, until time.Time) (f *finding, extra int) {
		f = v.findings[noFault]
		for _, e := range episodes {
			if e.from.Before(until) && from.Before(e.until) {
				if extra += e.extra; e.extra >= f.extra {
					f = v.findings[e.name]
				}
			}
		}
		return f, extra
	}

	for at, t := range l.ticks {
		f, _ := during(time.UnixMilli(at), time.UnixMilli(at).Add(tick))
		f.add(*t)
	}
	for _, s := range l.spells {
		f, _ := during(s.from, s.until)
		f.alone += s.decisions
	}
	for id, q := range l.quotas {
		closes := time.Unix(id.closes, 0)
		f, extra := during(closes.Add(-window), closes)
		f.quotas++
		f.over = max(f.over, q.Excess(l.limit))
		if q.Excess((1+extra)*l.limit) > 0 {
			f.beyond++
		}
		// A request that failed may have been charged. Its failure can come a second late.
		q.Lost = l.errorsIn(closes.Add(-window), closes.Add(time.Second))
		if q.RefusedEarly(l.limit) {
			f.short++
		}
	}
	return v
}

func (l *ledger) errorsIn(from, until time.Time) (n int) {
	for at := from; at.Before(until); at = at.Add(tick) {
		if t := l.ticks[at.UnixMilli()]; t != nil {
			n += t.errors
		}
	}
	return n
}

func (v verdict) print() {
	t := newTable(fmt.Sprintf("A quota is one key's %d in one window. Made-up keys admitted: %d.", v.limit, v.strangers),
		"fault\ttimes\trequests\terrors\tslowest\tdecided alone\tquotas\tmost over\tbound\tpast bound\tended short")
	defer t.Flush()
	for _, name := range slices.Sorted(maps.Keys(v.findings)) {
		f := v.findings[name]
		t.row("%s\t%d\t%d\t%d\t%s\t%d\t%d\t%d\t%d\t%d\t%d",
			name, f.episodes, f.requests, f.errors, ms(f.slowest), f.alone, f.quotas, f.over, f.extra*v.limit, f.beyond, f.short)
	}
}

func (v verdict) err() error {
	var errs []error
	complain := func(n int, what string) {
		if n > 0 {
			errs = append(errs, fmt.Errorf("%d %s", n, what))
		}
	}
	complain(v.strangers, "made-up keys were admitted")
	quotas := 0
	for _, name := range slices.Sorted(maps.Keys(v.findings)) {
		f := v.findings[name]
		quotas += f.quotas
		complain(f.beyond, "quotas were exceeded past their bound, with "+name)
		complain(f.short, "quotas ended short, with "+name)
		if f.extra == 0 {
			complain(f.alone, "requests found memcached down when it was at most short of CPU, with "+name)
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
