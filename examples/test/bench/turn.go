package main

import (
	"cmp"
	"context"
	"fmt"
	"net/http"
	"os"
	"slices"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cupo-ratelimit/cupo/examples/internal/driver"
)

const (
	// Replicas share these, so that as many requests are in flight in every case.
	streams = 64
	// Only a server that has all but stopped takes this long to warm up.
	longestWarmUp = 5 * time.Minute
)

// A turn is one candidate's time with one workload, on servers of its own.
type turn struct {
	candidate
	traffic *traffic
	env     *environment
	replies replyTally
}

// beginTurn starts the servers, and has every key call once. Close the turn's environment afterwards.
func (b *bench) beginTurn(ctx context.Context, c candidate, traffic *traffic) (*turn, error) {
	dir, err := os.MkdirTemp(b.dir, c.name)
	if err != nil {
		return nil, err
	}
	t := &turn{candidate: c, traffic: traffic, env: &environment{dir: dir, timeout: b.Timeout, profiled: b.Profile}}
	t.env.cleanups = append(t.env.cleanups, func() { _ = os.RemoveAll(dir) })
	err = c.start(t.env, traffic.workload)
	t.replies = newReplyTally()
	if err == nil && c.role == roleLocal {
		_, err = t.startEnvoy(envoyWorkers)
	}
	if err == nil && c.decides() && traffic.status == http.StatusOK {
		var send sender = t.direct
		if c.inEnvoy() {
			send = t.viaEnvoy
		}
		// Otherwise a slower candidate would be timed on more first requests than a faster one.
		_, err = send(ctx, driver.Load{Duration: longestWarmUp, Count: traffic.keys, Timeout: time.Minute})
	}
	if err != nil {
		t.env.close()
		return nil, err
	}
	return t, nil
}

// A sender is one of the two ways to a candidate.
type sender func(context.Context, driver.Load) (driver.Result, error)

// direct sends the traffic's next requests to the candidate's gRPC ports.
func (t *turn) direct(ctx context.Context, load driver.Load) (driver.Result, error) {
	load.Addrs, load.TLS, load.Timeout = t.env.addrs, t.env.tls, cmp.Or(load.Timeout, t.env.timeout)
	load.Streams = cmp.Or(load.Streams, streams/len(load.Addrs))
	load.Request = t.traffic.from(t.replies.sent, t.encode)
	result, err := driver.GRPC(ctx, t.service, load)
	t.replies.add(result)
	return result, err
}

// viaEnvoy sends the traffic's next requests as a client of the API would.
func (t *turn) viaEnvoy(ctx context.Context, load driver.Load) (driver.Result, error) {
	for _, proxy := range t.env.envoys {
		load.Addrs = append(load.Addrs, proxy.Addr)
	}
	load.Streams = cmp.Or(load.Streams, streams/len(load.Addrs))
	load.Request = t.traffic.from(t.replies.sent, asHTTP)
	result, err := driver.HTTP(ctx, load)
	t.replies.add(result)
	return result, err
}

func asHTTP(r driver.Request) []byte { return withAccount(r).HTTP() }

// withAccount names the account in a header, as the peer has no other way to learn it.
func withAccount(r driver.Request) driver.Request {
	r.Headers = append(slices.Clip(r.Headers), driver.Header{Name: "x-account", Value: accountPattern})
	return r
}

// timeTurn gives a candidate one turn. The sample's figures count only if the error is nil.
func (b *bench) timeTurn(ctx context.Context, c candidate, traffic *traffic, rate float64) (sample, error) {
	t, err := b.beginTurn(ctx, c, traffic)
	if err != nil {
		return nil, err
	}
	defer t.env.close()

	var send sender = t.direct
	if traffic.viaEnvoy {
		send = t.viaEnvoy
	}
	if traffic.viaEnvoy && !c.inEnvoy() {
		if _, err := t.startEnvoy(envoyWorkers); err != nil {
			return nil, err
		}
	}
	// Connections open and heaps grow to their working size before anything is timed.
	if _, err := send(ctx, driver.Load{Duration: b.Duration / 4, Count: traffic.budget() / 4}); err != nil {
		return nil, err
	}
	load := driver.Load{Duration: b.Duration, Count: traffic.budget() - t.replies.sent, Rate: rate}
	if traffic.inFlight > 0 {
		load.Conns, load.Streams = 1, traffic.inFlight
	}

	var profiling errgroup.Group
	if b.Profile && (c.role == roleCupo || c.role == roleModule) {
		profiling.Go(func() error { return b.saveProfile(t.env.cupo.Replicas[0], traffic.name+"-"+c.name) })
	}
	before, err := t.env.read()
	if err != nil {
		return nil, err
	}
	result, err := send(ctx, load)
	if err != nil {
		return nil, err
	}
	after, err := t.env.read()
	if err != nil {
		return nil, err
	}
	if err := t.verify(ctx); err != nil {
		return nil, err
	}

	decisions := decided(c, traffic.workload, result.Statuses)
	if decisions == 0 {
		return nil, fmt.Errorf("no decision in %v", result.Elapsed)
	}
	micros := func(d time.Duration) float64 { return float64(d) / float64(time.Microsecond) }
	figures := sample{
		perSecond: float64(decisions) / result.Elapsed.Seconds(),
		p50:       micros(result.Quantile(0.50)),
		p99:       micros(result.Quantile(0.99)),
		cpu:       (after.cpu() - before.cpu()) * 1e6 / float64(decisions),
		storeCPU:  (after.store.cpu - before.store.cpu) * 1e6 / float64(decisions),
		driverCPU: (after.driver.cpu - before.driver.cpu) * 1e6 / float64(decisions),
		resident:  after.limiters.resident + after.envoy.resident,
		peak:      after.limiters.peak + after.envoy.peak,
		lost:      float64(result.Sent() - decisions),
	}
	if after.traffic > 0 {
		figures[storeTraffic] = (after.traffic - before.traffic) / float64(decisions)
		figures[storeHeld] = after.held / float64(traffic.keys)
	}
	return figures, profiling.Wait()
}

// verify checks every verdict of the turn, and then that the candidate was counting.
func (t *turn) verify(ctx context.Context) error {
	w := t.traffic.workload
	if err := checkVerdicts(t.candidate, w, &t.replies); err != nil {
		return err
	}
	if t.env.cupo != nil {
		if err := checkStoreWasUsed(t.env.cupo); err != nil {
			return err
		}
	}
	if !t.decides() || w.runaway || w.unreported || w.status != http.StatusOK {
		return nil
	}

	probe := t.probeDirect
	if t.inEnvoy() {
		probe = t.probeViaEnvoy
	}
	used, err := probe(ctx)
	if err != nil {
		return err
	}
	t.replies.ended = time.Now()
	return checkCount(t.candidate, w, &t.replies, t.traffic.sentBy(t.traffic.caller(0), t.replies.sent)+1, used)
}
