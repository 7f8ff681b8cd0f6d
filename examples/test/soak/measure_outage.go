package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/cupo-ratelimit/cupo/examples/internal/driver"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
	"github.com/cupo-ratelimit/cupo/examples/test/faults"
)

const outageKeys, outageRate = 100, 1000

// measureOutages times requests as nodes fail, and then counts what a limit admits meanwhile.
func measureOutages(ctx context.Context, s scale) error {
	t := newTable(fmt.Sprintf("outage: one replica at %d requests a second", outageRate),
		"fault\tp99 before\tslowest at first\tp50 meanwhile\tp99 meanwhile\tbooks right after\tadmitted\tcharged")
	err := errors.Join(timeOutages(ctx, s, t, 1), timeOutages(ctx, s, t, 2), t.Flush())
	return errors.Join(err, measureAdmissions(ctx))
}

// nodeOutages are the faults of a stack's first node, and of all its nodes if it has several.
func nodeOutages(servers *stack.Stack, links faults.Links) (all []faults.Outage) {
	which := "the only node "
	if len(links) > 1 {
		which = "one of two nodes "
	}
	for _, o := range append(faults.Outages(servers.Memcached[0], links[:1]), links[:1].Late(slowReply)) {
		all = append(all, named(which, o))
	}
	if len(links) > 1 {
		all = append(all, links.Fault("both nodes cut off", faults.Link.Cut))
	}
	return all
}

func timeOutages(ctx context.Context, s scale, t table, nodes int) error {
	var links faults.Links
	defer links.Close()
	o := stack.Options{Config: limitsOf(hugeLimit), Keys: keysUpTo(outageKeys), Replicas: 2, Nodes: nodes, Via: links.ViaShared}
	return onStack(o, func(servers *stack.Stack) error {
		// The witness admits nothing, so it knows only what memcached holds.
		replica, witness, admitted := servers.Replicas[0], servers.Replicas[1], 0
		send := func(d time.Duration, result *driver.Result) (err error) {
			*result, err = admitAll(ctx, driver.Load{Addrs: []string{replica.Addr}, Streams: 1000, Rate: outageRate, Duration: d, Request: inTurn(checksOf(outageKeys))})
			admitted += result.Sent()
			return err
		}
		for _, outage := range nodeOutages(servers, links) {
			var before, first, meanwhile driver.Result
			if err := send(s.time(2*time.Second), &before); err != nil {
				return err
			}
			var onset errgroup.Group
			onset.Go(func() error { return errors.Join(pause(ctx, 200*time.Millisecond), outage.Begin()) })
			if err := errors.Join(send(time.Second, &first), onset.Wait(), send(s.time(3*time.Second), &meanwhile), outage.End()); err != nil {
				return fmt.Errorf("%s: %w", outage.Name, err)
			}
			ended := time.Now()
			used, err := awaitBooks(ctx, servers, admitted, func() (int, error) { return charged(ctx, witness, outageKeys) })
			t.row("%s\t%s\t%s\t%s\t%s\t%s\t%d\t%d", outage.Name, ms(before.Quantile(0.99)), ms(first.Quantile(1)),
				ms(meanwhile.Quantile(0.5)), ms(meanwhile.Quantile(0.99)), ms(time.Since(ended)), admitted, used)
			if err != nil {
				return fmt.Errorf("%s: %w", outage.Name, err)
			}
		}
		return nil
	})
}

// awaitBooks waits until every replica uses every node, and read gives what was admitted.
func awaitBooks(ctx context.Context, servers *stack.Stack, admitted int, read func() (int, error)) (used int, err error) {
	for began := time.Now(); time.Since(began) < 5*recovery; {
		up, err := total(servers, "cupo_memcached_up")
		if err == nil {
			used, err = read()
		}
		if err != nil || used == admitted && up == len(servers.Replicas)*len(servers.Memcached) {
			return used, err
		}
		if err := pause(ctx, 10*time.Millisecond); err != nil {
			return used, err
		}
	}
	return used, fmt.Errorf("%d were admitted and %d charged", admitted, used)
}
