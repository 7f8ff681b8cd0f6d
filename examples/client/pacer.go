package main

import (
	"context"
	"net/http"
	"strconv"
	"time"
)

// writeGap keeps a bulk import under 60 writes a minute. The headers can't do
// that, as an allowed reply describes the key's overall limit only.
const writeGap = time.Second

// A pacer holds each request until the API has room for it. The price is one
// request in flight at a time: with more, RateLimit-Remaining would be stale.
type pacer struct {
	next        http.RoundTripper
	all, writes gate
}

func newPacer(next http.RoundTripper) *pacer {
	return &pacer{next: next, all: newGate(), writes: newGate()}
}

func (p *pacer) RoundTrip(req *http.Request) (*http.Response, error) {
	if isWrite(req.Method) {
		if err := p.writes.enter(req.Context()); err != nil {
			return nil, err
		}
		// Counted from the reply, so that no delay on the way brings two writes closer.
		defer p.writes.leave(writeGap)
	}
	if err := p.all.enter(req.Context()); err != nil {
		return nil, err
	}
	reply, err := p.next.RoundTrip(req)
	if err != nil {
		p.all.leave(0)
		return nil, err
	}
	p.all.leave(untilQuota(reply.Header))
	return reply, nil
}

func isWrite(method string) bool {
	return method != http.MethodGet && method != http.MethodHead && method != http.MethodOptions
}

// untilQuota is how long the next request must wait, by a reply's headers.
func untilQuota(h http.Header) time.Duration {
	seconds, err := strconv.ParseUint(h.Get("RateLimit-Reset"), 10, 32)
	if err != nil || h.Get("RateLimit-Remaining") != "0" {
		return 0
	}
	return time.Duration(seconds) * time.Second
}

// A gate lets one caller through at a time. While nobody is inside, it holds
// the time at which the next may enter.
type gate chan time.Time

func newGate() gate {
	g := make(gate, 1)
	g.leave(0)
	return g
}

func (g gate) enter(ctx context.Context) error {
	select {
	case <-ctx.Done():
		return ctx.Err()
	case opens := <-g:
		select {
		case <-ctx.Done():
			g <- opens
			return ctx.Err()
		case <-time.After(time.Until(opens)):
			return nil
		}
	}
}

func (g gate) leave(shutFor time.Duration) { g <- time.Now().Add(shutFor) }
