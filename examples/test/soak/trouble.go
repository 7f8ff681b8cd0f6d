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

// A promise is what docs/guarantees.md allows during a fault.
type promise struct {
	extra    int  // how many more times its limit a key may be admitted in a window
	failures bool // whether requests may fail
}

// A trouble is a fault that the soak can cause.
type trouble struct {
	faults.Outage
	promise
}

// An episode is one trouble, from its start until all should be well again.
type episode struct {
	name string
	promise
	from, until time.Time
}

// troubles never restarts the first replica, so that a leak would show there.
func troubles(site *stack.Stack, links faults.Links) (all []trouble) {
	const slow, sluggish = 60 * time.Millisecond, 5 * time.Millisecond
	node, nothing := site.Memcached[0], func() error { return nil }
	add := func(name string, p promise, begin, end func() error) {
		all = append(all, trouble{faults.Outage{Name: name, Begin: begin, End: end}, p})
	}
	for _, o := range faults.Outages(node, links, slow) {
		add("memcached "+o.Name, promise{extra: replicas - 1}, o.Begin, o.End)
	}
	mend := func() error { links[0].Mend(); return nil }
	add("one replica cut off", promise{extra: 1}, links[0].Cut, mend)
	add("one replica 5 ms away", promise{}, func() error { return links[0].Slow(sluggish, sluggish) }, mend)
	add("memcached flushed", promise{extra: 1}, func() error {
		store := memcache.New(node.Addr)
		return errors.Join(store.FlushAll(), store.Close())
	}, nothing)

	back := func(start func() error) func() error {
		return func() error { return errors.Join(start(), site.AwaitHealthy(replicas)) }
	}
	second, third := site.Replicas[1], site.Replicas[2]
	add("replica restarted", promise{}, second.Stop, back(second.Start))
	add("replica killed", promise{failures: true}, func() error { third.Kill(); return nil }, back(third.Start))
	add("replica frozen", promise{failures: true}, second.Freeze, back(second.Thaw))
	return all
}

// inflict causes one trouble at a time, each kind once before any comes again.
func inflict(ctx context.Context, all []trouble, random *rand.Rand, end time.Time) (episodes []episode, err error) {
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
			return episodes, nil
		}
		if err := pause(ctx, calm); err != nil {
			return nil, err
		}
		from := time.Now()
		fmt.Printf("%7s  %s, for %s\n", from.Sub(began).Round(time.Second), t.Name, lasts.Round(100*time.Millisecond))
		if err := errors.Join(t.Begin(), pause(ctx, lasts), t.End(), pause(ctx, recovery)); err != nil {
			return nil, fmt.Errorf("%s: %w", t.Name, err)
		}
		episodes = append(episodes, episode{t.Name, t.promise, from, time.Now()})
	}
}
