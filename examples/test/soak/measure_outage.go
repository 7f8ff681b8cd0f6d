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

// measureOutages times requests as a node goes away, and how soon it is used again.
func measureOutages(ctx context.Context, s scale) error {
	const keys, rate, slow = 100, 1000, 60 * time.Millisecond
	var links faults.Links
	defer links.Close()
	return onStack(stack.Options{Config: limitsOf(hugeLimit), Keys: keysUpTo(keys), Via: links.Via}, func(servers *stack.Stack) error {
		t := newTable(fmt.Sprintf("outage: one replica at %d requests a second; a slow node takes %s", rate, slow),
			"node\tp99 before\tslowest at first\tp50 while down\tp99 while down\tused again after\tadmitted\tcharged")
		defer t.Flush()
		replica, admitted := servers.Replicas[0], 0
		send := func(d time.Duration, result *driver.Result) (err error) {
			*result, err = admitAll(ctx, driver.Load{Addrs: []string{replica.Addr}, Streams: 1000, Rate: rate, Duration: d, Request: inTurn(checksOf(keys))})
			admitted += result.Sent()
			return err
		}
		for _, outage := range faults.Outages(servers.Memcached[0], links) {
			var before, first, down driver.Result
			if err := send(s.time(2*time.Second), &before); err != nil {
				return err
			}
			var onset errgroup.Group
			onset.Go(func() error { return errors.Join(pause(ctx, 200*time.Millisecond), outage.Begin()) })
			if err := errors.Join(send(time.Second, &first), onset.Wait(), send(s.time(3*time.Second), &down)); err != nil {
				return fmt.Errorf("%s: %w", outage.Name, err)
			}
			back, err := timeReturn(ctx, servers, outage, keys/keysInAccount)
			if err != nil {
				return fmt.Errorf("%s: %w", outage.Name, err)
			}
			// A new process knows only what memcached holds.
			if err := replica.Restart(); err != nil {
				return err
			}
			used, err := charged(ctx, replica, keys)
			if err != nil {
				return err
			}
			t.row("%s\t%s\t%s\t%s\t%s\t%s\t%d\t%d", outage.Name,
				ms(before.Quantile(0.99)), ms(first.Quantile(1)), ms(down.Quantile(0.5)), ms(down.Quantile(0.99)), ms(back), admitted, used)
			if used != admitted {
				return fmt.Errorf("%s: %d were admitted and %d charged", outage.Name, admitted, used)
			}
		}
		return nil
	})
}

// timeReturn ends an outage, and waits until the node has all its items back.
func timeReturn(ctx context.Context, servers *stack.Stack, outage faults.Outage, items int) (time.Duration, error) {
	const refills = "cupo_refills_total"
	before, err := total(servers, refills)
	if err := errors.Join(err, outage.End()); err != nil {
		return 0, err
	}
	for ended := time.Now(); time.Since(ended) < longTimeout; {
		if now, err := total(servers, refills); err != nil || now >= before+items {
			return time.Since(ended), err
		}
		if err := pause(ctx, 10*time.Millisecond); err != nil {
			return 0, err
		}
	}
	return 0, fmt.Errorf("the node was not refilled in %s", longTimeout)
}
