package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
	"github.com/cupo-ratelimit/cupo/examples/test/faults"
)

const replicas = 3

func soak(ctx context.Context, s settings) (err error) {
	mix := newMix(s.rate, s.seed)
	var links faults.Links
	defer links.Close()
	servers, err := stack.Start(stack.Options{
		Config: mix.config(), Keys: mix.keys(), Replicas: replicas, Module: s.module, MemcachedFlags: []string{"-t", "4"}, Via: links.Via,
		Flags: []string{"--memcached-timeout", s.storeTimeout.String()},
		Envoy: envoytest.Options{NoAccessLog: true, Timeout: s.envoyTimeout, Routes: []envoytest.Route{{Prefix: guestPath, Policy: "guests"}}},
	})
	if err != nil {
		return err
	}
	defer func() { err = errors.Join(err, servers.Close()) }()
	if s.module {
		if err := servers.Balance(); err != nil {
			return err
		}
	}
	fmt.Printf("%d requests a second for %s, with seed %d. Each of %d keys asks for twice its %d in %s.\n\n",
		s.rate, s.duration, s.seed, keyCount, mix.limit, window)

	totals := newReplyTotals(mix.limit)
	stats := make([]replicaStats, replicas)
	var periods []faultPeriod
	group, ctx := errgroup.WithContext(ctx)
	end := time.Now().Add(s.duration)
	group.Go(func() error { return mix.send(ctx, servers.URL(), s.duration, totals) })
	group.Go(func() error { return watch(ctx, servers.Replicas, end, stats) })
	group.Go(func() (err error) {
		periods, err = injectFaults(ctx, allFaults(servers, links, s.module), rand.New(rand.NewPCG(s.seed, 1)), end)
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}

	for _, v := range stats {
		totals.localPeriods = append(totals.localPeriods, v.localPeriods...)
	}
	report := totals.check(periods)
	report.print()
	printReplicaStats(stats)
	return report.err()
}

// pause waits, unless ctx ends first.
func pause(ctx context.Context, d time.Duration) error {
	select {
	case <-time.After(d):
		return nil
	case <-ctx.Done():
		return ctx.Err()
	}
}
