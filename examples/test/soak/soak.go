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

// soak spends half of its time on one node and half on two, unless the settings choose.
func soak(ctx context.Context, s settings) error {
	if s.nodes != 0 {
		return soakOn(ctx, s)
	}
	one, two := s, s
	one.nodes, one.duration, two.nodes, two.duration = 1, s.duration/2, 2, s.duration/2
	err := soakOn(ctx, one)
	if ctx.Err() != nil {
		return err
	}
	fmt.Println()
	return errors.Join(err, soakOn(ctx, two))
}

func soakOn(ctx context.Context, s settings) (err error) {
	mix := newMix(s.rate, s.seed)
	var links faults.Links
	defer links.Close()
	via, nodeFaults, where := links.Via, oneNodeFaults, "one node"
	if s.nodes > 1 {
		via, nodeFaults, where = links.ViaShared, twoNodeFaults, "two nodes"
	}
	servers, err := stack.Start(stack.Options{
		Config: mix.config(), Keys: mix.keys(), Replicas: replicas, Module: s.module,
		Nodes: s.nodes, MemcachedFlags: []string{"-t", "4"}, Via: via,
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
	fmt.Printf("%d requests a second for %s on %s, with seed %d. Each of %d keys asks for twice its %d in %s.\n\n",
		s.rate, s.duration, where, s.seed, keyCount, mix.limit, window)

	totals := newReplyTotals(mix.limit)
	stats := make([]replicaStats, replicas)
	var periods []faultPeriod
	group, ctx := errgroup.WithContext(ctx)
	end := time.Now().Add(s.duration)
	group.Go(func() error { return mix.send(ctx, servers.URL(), s.duration, totals) })
	group.Go(func() error { return watch(ctx, servers.Replicas, end, stats) })
	group.Go(func() (err error) {
		all := append(nodeFaults(servers, links), replicaFaults(servers, s.module)...)
		periods, err = injectFaults(ctx, all, rand.New(rand.NewPCG(s.seed, 1)), end)
		return err
	})
	if err := group.Wait(); err != nil {
		return err
	}

	for _, v := range stats {
		totals.localPeriods = append(totals.localPeriods, v.localPeriods...)
	}
	report := totals.check(periods)
	books := totals.books(periods, s.rate)
	books.charged, err = readCharged(servers.Replicas[0])
	report.print()
	books.print()
	printReplicaStats(stats)
	return errors.Join(err, report.err(), books.err())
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
