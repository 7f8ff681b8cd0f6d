package main

import (
	"context"
	"errors"
	"fmt"
	"time"

	"github.com/cupo-ratelimit/cupo/examples/internal/driver"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
	"github.com/cupo-ratelimit/cupo/examples/test/faults"
)

// measureFlood follows a replica's memory through ten million distinct subjects.
func measureFlood(ctx context.Context, s scale) error {
	const keys, steps = 1000, 10
	perStep := int(10_000_000 * s / steps)
	return onStack(stack.Options{Config: limitsOf(hugeLimit), Keys: keysUpTo(keys)}, func(servers *stack.Stack) error {
		addrs := []string{servers.Replicas[0].Addr}
		known, err := admitAll(ctx, driver.Load{Addrs: addrs, Count: 5 * keys, Duration: longTimeout, Request: inTurn(checksOf(keys))})
		if err != nil {
			return err
		}
		t := newTable("flood: one replica, with the default --counter-memory", "subjects\tper second\tp99\tresident MB\titems held")
		defer t.Flush()
		sent := 0
		for range steps {
			result, err := admitAll(ctx, driver.Load{Addrs: addrs, Count: perStep, Duration: 10 * time.Minute, Request: faults.Guests(sent)})
			resident, err2 := total(servers, residentMetric)
			items, err3 := total(servers, "cupo_items")
			if err := errors.Join(err, err2, err3); err != nil {
				return err
			}
			sent += result.Sent()
			t.row("%d\t%.0f\t%s\t%d\t%d", sent, float64(result.Sent())/result.Elapsed.Seconds(), ms(result.Quantile(0.99)), resident/1e6, items)
		}
		used, err := charged(ctx, servers.Replicas[0], keys)
		refills, err2 := total(servers, "cupo_refills_total")
		if err := errors.Join(err, err2); err != nil {
			return err
		}
		t.row("\nknown keys: admitted %d before the flood, charged %d after it, with %d items refilled", known.Sent(), used, refills)
		if used != known.Sent() {
			return fmt.Errorf("flood: %d were admitted and %d charged", known.Sent(), used)
		}
		return nil
	})
}
