// Soak sends load through Envoy to three replicas while breaking things at
// random, and checks what was admitted against docs/guarantees.md. With -measure
// it instead times one kind of fault. Either way it exits 1 on a wrong count.
package main

import (
	"context"
	"errors"
	"flag"
	"fmt"
	"os"
	"os/signal"
	"strings"
	"syscall"
	"time"

	"github.com/cupo-ratelimit/cupo/counters/memcached"
)

type settings struct {
	duration, envoyTimeout, storeTimeout time.Duration
	rate, nodes                          int
	seed                                 uint64
	measure                              string
	scale                                float64
	module                               bool
}

var measurements = []struct {
	name string
	run  func(context.Context, scale) error
}{{"outage", measureOutages}, {"hot", measureHotAccount}, {"crowd", measureCrowd}, {"overload", measureOverload}, {"flood", measureFlood}}

func main() {
	var s settings
	flag.DurationVar(&s.duration, "duration", 10*time.Minute, "how long to soak")
	flag.IntVar(&s.rate, "rate", 1000, "requests a second")
	flag.IntVar(&s.nodes, "nodes", 0, "soak on only this many memcached nodes, 1 or 2, rather than on each for half the time")
	flag.Uint64Var(&s.seed, "seed", 1, "chooses the faults and the traffic")
	flag.DurationVar(&s.envoyTimeout, "envoy-timeout", envoyTimeout, "how long Envoy waits for cupo; raise it on a busy machine")
	flag.DurationVar(&s.storeTimeout, "memcached-timeout", memcached.DefaultTimeout, "how long cupo waits for memcached; likewise")
	flag.StringVar(&s.measure, "measure", "", "instead of soaking, measure `NAME`: outage, hot, crowd, overload, flood or all")
	flag.Float64Var(&s.scale, "scale", 1, "shortens or lengthens a measurement")
	flag.BoolVar(&s.module, "module", false, "soak three Envoys with cupo inside them, behind a load balancer")
	flag.Parse()

	ctx, stop := signal.NotifyContext(context.Background(), os.Interrupt, syscall.SIGTERM)
	err := run(ctx, s)
	stop()
	if err != nil {
		fmt.Fprintln(os.Stderr, "soak:", err)
		os.Exit(1)
	}
}

func run(ctx context.Context, s settings) error {
	switch {
	case flag.NArg() > 0:
		return fmt.Errorf("%q is not a flag; try -help", flag.Arg(0))
	case s.rate < 1 || s.rate > 100_000:
		return errors.New("-rate must be from 1 to 100000")
	case s.nodes < 0 || s.nodes > 2:
		return errors.New("-nodes must be 1 or 2")
	case s.duration < 3*window:
		return fmt.Errorf("-duration must be at least %s", 3*window)
	case !(s.scale >= 0.001 && s.scale <= 100):
		return errors.New("-scale must be from 0.001 to 100")
	case s.measure == "":
		return soak(ctx, s)
	case s.module:
		return errors.New("-measure times the gRPC server; leave out -module")
	}
	var names []string
	var results []error
	for _, m := range measurements {
		if names = append(names, m.name); (s.measure == m.name || s.measure == "all") && ctx.Err() == nil {
			results = append(results, m.run(ctx, scale(s.scale)))
		}
	}
	if len(results) == 0 {
		return fmt.Errorf("-measure %q is not %s or all", s.measure, strings.Join(names, ", "))
	}
	return errors.Join(results...)
}
