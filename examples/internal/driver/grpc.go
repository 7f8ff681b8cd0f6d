package driver

import (
	"context"
	"crypto/tls"
	"fmt"
	"net"
	"sync"
	"time"

	"golang.org/x/sys/unix"
)

// GRPC sends the load as calls to a service. A server that can't be reached at
// the start is an error; one that goes away later fails its share of the requests.
func GRPC(ctx context.Context, service Service, load Load) (Result, error) {
	load, err := load.withDefaults()
	if err != nil {
		return Result{}, err
	}
	plan := &schedule{Load: load}
	conns := make([]*conn, load.Conns*len(load.Addrs))
	for i := range conns {
		addr := load.Addrs[i%len(load.Addrs)]
		socket, release, err := dial(ctx, addr, load.TLS, "h2")
		if err != nil {
			return Result{}, err
		}
		defer release()
		if conns[i], err = newConn(socket, service, plan); err != nil {
			return Result{}, fmt.Errorf("starting HTTP/2 with %s: %w", addr, err)
		}
	}

	plan.start = time.Now()
	var running sync.WaitGroup
	for _, c := range conns {
		running.Go(c.run)
	}
	if load.Rate > 0 {
		pace(ctx, plan, conns)
	}
	running.Wait()

	tallies := make([]Tally, len(conns))
	for i, c := range conns {
		tallies[i] = c.tally
	}
	return plan.result(tallies), ctx.Err()
}

// pace hands each request of an open loop to a connection at the moment it is due.
func pace(ctx context.Context, plan *schedule, conns []*conn) {
	total := int(plan.Rate * plan.Duration.Seconds())
	if plan.Count > 0 {
		total = min(total, plan.Count)
	}
	for n := 0; n < total && ctx.Err() == nil; n++ {
		SleepUntil(plan.due(n))
		conns[n%len(conns)].offer(n)
	}
	for _, c := range conns {
		c.endOffers()
	}
}

// SleepUntil sleeps in the kernel. An idle Go runtime rounds time.Sleep up to a
// millisecond, which is more than the latencies being measured.
func SleepUntil(moment time.Time) {
	for wait := time.Until(moment); wait > 0; wait = time.Until(moment) {
		timeout := unix.NsecToTimeval(int64(wait))
		_, _ = unix.Select(0, nil, nil, nil, &timeout) // if interrupted, the loop sleeps on
	}
}

// dial opens a socket that stays open until ctx ends or release is called.
func dial(ctx context.Context, addr string, secure *tls.Config, protocol string) (socket net.Conn, release func(), err error) {
	dialer := &net.Dialer{Timeout: replyGrace}
	if secure == nil {
		socket, err = dialer.DialContext(ctx, "tcp", addr)
	} else {
		secure = secure.Clone()
		secure.NextProtos = []string{protocol}
		socket, err = (&tls.Dialer{NetDialer: dialer, Config: secure}).DialContext(ctx, "tcp", addr)
	}
	if err != nil {
		return nil, nil, err
	}
	ctx, release = context.WithCancel(ctx)
	context.AfterFunc(ctx, func() { _ = socket.Close() })
	return socket, release, nil
}
