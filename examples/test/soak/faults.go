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

const (
	// recovery is how long after a fault's end its effects may last.
	recovery = 2 * time.Second
	// changeover is how long replicas may disagree on a node, after it fails or returns.
	changeover = time.Second
	// slowReply is how long a slow node takes: much too long, but well inside the timeout.
	slowReply = 40 * time.Millisecond
)

// A guarantee is what docs/guarantees.md allows during a fault.
type guarantee struct {
	extra    float64 // how many more times its limit a key may be admitted in a window
	short    float64 // what part of its limit it may be refused
	alone    bool    // whether a replica may decide without memcached
	failures bool    // whether requests may fail
}

var (
	// duringChangeover allows for replicas that count a key on different nodes.
	duringChangeover = guarantee{extra: 1}
	// withNoNode allows for the replicas' shares, which are estimates and can err either way.
	withNoNode = guarantee{extra: 0.5, short: 0.25, alone: true}
)

// A fault is an outage that the soak can cause, and what cupo guarantees during it.
type fault struct {
	faults.Outage
	guarantee
	movesItems bool // to another node and back, so that it has a changeover at each end
}

// A faultPeriod is a time in which one guarantee is in force.
type faultPeriod struct {
	name string
	guarantee
	from, until time.Time
}

func (p faultPeriod) overlaps(from, until time.Time) bool {
	return p.from.Before(until) && from.Before(p.until)
}

// periods are those of a fault that began and ended at these times.
func (f fault) periods(began, ended time.Time) []faultPeriod {
	if !f.movesItems {
		return []faultPeriod{{f.Name, f.guarantee, began, ended.Add(recovery)}}
	}
	const name = "a node has just failed or returned"
	return []faultPeriod{
		{name, duringChangeover, began, began.Add(changeover)},
		{f.Name, f.guarantee, began.Add(changeover), ended},
		{name, duringChangeover, ended, ended.Add(changeover)},
	}
}

// oneNodeFaults need a link for each replica.
func oneNodeFaults(servers *stack.Stack, links faults.Links) (all []fault) {
	node := servers.Memcached[0]
	for _, o := range faults.Outages(node, links) {
		all = append(all, fault{Outage: named("memcached ", o), guarantee: withNoNode})
	}
	flush := func() error {
		store := memcache.New(node.Addr)
		return errors.Join(store.FlushAll(), store.Close())
	}
	jittery := func(l faults.Link) error { return l.Slow(5*time.Millisecond, 5*time.Millisecond) }
	return append(all,
		fault{Outage: links[:1].Fault("one replica cut off", faults.Link.Cut), guarantee: guarantee{extra: 1, alone: true}},
		fault{Outage: links[:1].Fault("one replica 5 ms away", jittery)},
		fault{Outage: faults.Outage{Name: "memcached flushed", Begin: flush, End: func() error { return nil }}, guarantee: guarantee{extra: 1}},
		fault{Outage: named("memcached ", links.Late(slowReply))},
	)
}

// twoNodeFaults need a link for each node.
func twoNodeFaults(servers *stack.Stack, links faults.Links) (all []fault) {
	for kind := range faults.Outages(servers.Memcached[0], nil) {
		n := kind % len(servers.Memcached)
		all = append(all, fault{Outage: named("one node ", faults.Outages(servers.Memcached[n], links[n:n+1])[kind]), movesItems: true})
	}
	return append(all,
		fault{Outage: links.Fault("both nodes cut off", faults.Link.Cut), guarantee: withNoNode},
		fault{Outage: named("one node ", links[:1].Late(slowReply))},
	)
}

func named(prefix string, o faults.Outage) faults.Outage {
	o.Name = prefix + o.Name
	return o
}

// replicaFaults never restart the first replica, so that a leak would show there.
func replicaFaults(servers *stack.Stack, module bool) []fault {
	back := func(start func() error) func() error {
		return func() error { return errors.Join(start(), servers.AwaitHealthy(replicas)) }
	}
	second, third := servers.Replicas[1], servers.Replicas[2]
	rollOn := func() error { return errors.Join(back(second.Start)(), third.Stop(), back(third.Start)()) }
	mayFail := guarantee{failures: true}
	return []fault{
		// A module stops with its Envoy, which on SIGTERM drops the requests that it has.
		{Outage: faults.Outage{Name: "rolling restart", Begin: second.Stop, End: rollOn}, guarantee: guarantee{failures: module}},
		{Outage: faults.Outage{Name: "replica killed", Begin: func() error { third.Kill(); return nil }, End: back(third.Start)}, guarantee: mayFail},
		{Outage: faults.Outage{Name: "replica frozen", Begin: second.Freeze, End: back(second.Thaw)}, guarantee: mayFail},
	}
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
		f, calm, lasts := all[i%len(all)], between(window/2, 2*window), between(longest/10, longest)
		if f.movesItems {
			lasts += changeover + 2*window // so that a whole window falls between the changeovers
		}
		if time.Until(end) < calm+lasts+recovery {
			return periods, nil
		}
		if err := pause(ctx, calm); err != nil {
			return nil, err
		}
		from := time.Now()
		fmt.Printf("%7s  %s, for %s\n", from.Sub(began).Round(time.Second), f.Name, lasts.Round(100*time.Millisecond))
		if err := errors.Join(f.Begin(), pause(ctx, lasts), f.End()); err != nil {
			return nil, fmt.Errorf("%s: %w", f.Name, err)
		}
		periods = append(periods, f.periods(from, time.Now())...)
		if err := pause(ctx, recovery); err != nil {
			return nil, err
		}
	}
}
