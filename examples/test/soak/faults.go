package main

import (
	"context"
	"errors"
	"fmt"
	"math/rand/v2"
	"time"

	"github.com/bradfitz/gomemcache/memcache"

	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
	"github.com/cupo-ratelimit/cupo/examples/test/faults"
)

// recovery is how long after a fault's end its effects may last.
const recovery = 2 * time.Second

// A guarantee is what docs/guarantees.md allows during a fault.
type guarantee struct {
	extra    int  // how many more times its limit a key may be admitted in a window
	failures bool // whether requests may fail
}

// A fault is an outage that the soak can cause, and what cupo guarantees during it.
type fault struct {
	faults.Outage
	guarantee
}

// A faultPeriod is one fault, from its start until all should be well again.
type faultPeriod struct {
	name string
	guarantee
	from, until time.Time
}

// allFaults lists the faults. It never restarts the first replica, so that a leak would show there.
func allFaults(servers *stack.Stack, links faults.Links, module bool) (all []fault) {
	const sluggish = 5 * time.Millisecond
	node, nothing := servers.Memcached[0], func() error { return nil }
	add := func(name string, p guarantee, begin, end func() error) {
		all = append(all, fault{faults.Outage{Name: name, Begin: begin, End: end}, p})
	}
	for _, o := range faults.Outages(node, links) {
		add("memcached "+o.Name, guarantee{extra: replicas - 1}, o.Begin, o.End)
	}
	restore := func() error { links[0].Restore(); return nil }
	add("one replica cut off", guarantee{extra: 1}, links[0].Cut, restore)
	add("one replica 5 ms away", guarantee{}, func() error { return links[0].Slow(sluggish, sluggish) }, restore)
	add("memcached flushed", guarantee{extra: 1}, func() error {
		store := memcache.New(node.Addr)
		return errors.Join(store.FlushAll(), store.Close())
	}, nothing)

	back := func(start func() error) func() error {
		return func() error { return errors.Join(start(), servers.AwaitHealthy(replicas)) }
	}
	second, third := servers.Replicas[1], servers.Replicas[2]
	// A module stops with its Envoy, which on SIGTERM drops the requests that it has.
	add("replica restarted", guarantee{failures: module}, second.Stop, back(second.Start))
	add("replica killed", guarantee{failures: true}, func() error { third.Kill(); return nil }, back(third.Start))
	add("replica frozen", guarantee{failures: true}, second.Freeze, back(second.Thaw))
	return all
}

// injectFaults causes one fault at a time, each kind once before any comes again.
func injectFaults(ctx context.Context, all []fault, random *rand.Rand, end time.Time) (periods []faultPeriod, err error) {
	const longest = 3 * time.Second
	began := time.Now()
	between := func(least, most time.Duration) time.Duration {
		return least + time.Duration(random.Int64N(int64(most-least)))
	}
	for i := 0; ; i++ {
		if i%len(all) == 0 {
			random.Shuffle(len(all), func(a, b int) { all[a], all[b] = all[b], all[a] })
		}
		t, calm, lasts := all[i%len(all)], between(window/2, 2*window), between(longest/10, longest)
		if time.Until(end) < calm+lasts+recovery {
			return periods, nil
		}
		if err := pause(ctx, calm); err != nil {
			return nil, err
		}
		from := time.Now()
		fmt.Printf("%7s  %s, for %s\n", from.Sub(began).Round(time.Second), t.Name, lasts.Round(100*time.Millisecond))
		if err := errors.Join(t.Begin(), pause(ctx, lasts), t.End(), pause(ctx, recovery)); err != nil {
			return nil, fmt.Errorf("%s: %w", t.Name, err)
		}
		periods = append(periods, faultPeriod{t.Name, t.guarantee, from, time.Now()})
	}
}
