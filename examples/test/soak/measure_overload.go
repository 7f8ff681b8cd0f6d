package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"slices"
	"sync"
	"syscall"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cupo-ratelimit/cupo/examples/internal/driver"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
	"github.com/cupo-ratelimit/cupo/examples/test/faults"
)

const (
	// No client on the same machine could offer twice what a whole replica serves,
	// so it gets this much of one core in each period, as under a container's limit.
	cpuQuota, cpuPeriod = 1500 * time.Microsecond, 10 * time.Millisecond
	// envoyTimeout is as in envoy.yaml.
	envoyTimeout = time.Second
)

// measureOverload finds a replica's capacity, then offers half of it, twice it and half again.
func measureOverload(ctx context.Context, s scale) error {
	const keys = 1000
	return onStack(stack.Options{Config: limitsOf(hugeLimit), Keys: keysUpTo(keys), Env: []string{"GOMAXPROCS=1"}}, func(servers *stack.Stack) error {
		replica := servers.Replicas[0]
		caller, err := faults.Dial(replica.Addr)
		if err != nil {
			return err
		}
		defer caller.Close()
		load := &loadGenerator{caller: caller, checks: checksOf(keys)}
		load.backToBack(ctx, s.time(time.Second)) // to warm it up
		release := throttleCPU(replica)
		defer release()

		probe := load.backToBack(ctx, s.time(5*time.Second))
		capacity := probe.rate(http.StatusOK)
		t := newTable(fmt.Sprintf("overload: one replica, held to %d%% of a core, serves %.0f requests a second", 100*cpuQuota/cpuPeriod, capacity),
			"load\toffered/s\t200/s\tp99 of 200\t503/s\tp50 of 503\tp99 of 503\ttimed out/s")
		for _, phase := range []struct {
			name    string
			share   float64
			seconds int
		}{{"half", 0.5, 3}, {"twice, at first", 2, 3}, {"twice", 2, 10}, {"half, at first", 0.5, 1}, {"half", 0.5, 3}} {
			r := load.atRate(ctx, phase.share*capacity, s.time(time.Duration(phase.seconds)*time.Second))
			const ok, shed = http.StatusOK, http.StatusServiceUnavailable
			t.row("%s\t%.0f\t%.0f\t%s\t%.0f\t%s\t%s\t%.0f", phase.name, r.rate(ok)+r.rate(shed)+r.rate(timedOut),
				r.rate(ok), r.quantile(ok, 0.99), r.rate(shed), r.quantile(shed, 0.5), r.quantile(shed, 0.99), r.rate(timedOut))
		}
		t.Flush()
		release()

		used, err := charged(ctx, replica, keys)
		local, err2 := total(servers, localDecisionsMetric)
		if err := errors.Join(err, err2); err != nil {
			return err
		}
		fmt.Printf("\nadmitted %d, charged %d, timed out %d, decided without memcached %d\n", load.admitted, used, load.timedOut, local)
		// A request can time out after its write has gone.
		if used < load.admitted || used > load.admitted+load.timedOut {
			return errors.New("overload: the count is wrong")
		}
		return nil
	})
}

// throttleCPU keeps a replica to its CPU quota until it is released.
func throttleCPU(r *stack.Replica) (release func()) {
	ctx, cancel := context.WithCancel(context.Background())
	var running sync.WaitGroup
	running.Go(func() {
		for ctx.Err() == nil {
			began := time.Now()
			_ = r.Signal(syscall.SIGSTOP) // these fail only if it has ended, which its callers will find
			driver.SleepUntil(began.Add(cpuPeriod - cpuQuota))
			_ = r.Thaw()
			driver.SleepUntil(began.Add(cpuPeriod))
		}
	})
	return func() { cancel(); running.Wait() }
}

// loadGenerator sends with grpc-go because, like Envoy and unlike the driver, it opens
// each call at once when the server is behind, and cancels one that takes too long.
type loadGenerator struct {
	caller faults.Caller
	checks [][]byte

	mu                 sync.Mutex
	admitted, timedOut int
}

const timedOut = 0 // in place of a status

// outcomes are the latencies of some requests, by status.
type outcomes struct {
	lasted    time.Duration
	latencies map[int][]time.Duration
}

func (o outcomes) rate(status int) float64 {
	return float64(len(o.latencies[status])) / o.lasted.Seconds()
}

func (o outcomes) quantile(status int, q float64) string {
	if len(o.latencies[status]) == 0 {
		return "-"
	}
	tally := driver.Tally{Latencies: slices.Sorted(slices.Values(o.latencies[status]))}
	return ms(tally.Quantile(q))
}

func (o *loadGenerator) send(ctx context.Context, n int, timeout time.Duration, into outcomes) {
	ctx, cancel := context.WithTimeout(ctx, timeout)
	defer cancel()
	sent := time.Now()
	answer, err := o.caller.Ask(ctx, o.checks[n%len(o.checks)]) // an error leaves the status timedOut
	took := time.Since(sent)
	if status.Code(err) == codes.Unavailable { // the cheapest way to shed, which Envoy makes a 503
		answer.Status = http.StatusServiceUnavailable
	}
	o.mu.Lock()
	defer o.mu.Unlock()
	into.latencies[answer.Status] = append(into.latencies[answer.Status], took)
	switch answer.Status {
	case http.StatusOK:
		o.admitted++
	case timedOut:
		o.timedOut++
	}
}

func (o *loadGenerator) backToBack(ctx context.Context, lasts time.Duration) outcomes {
	const callers = 256
	result, began := outcomes{latencies: map[int][]time.Duration{}}, time.Now()
	var all sync.WaitGroup
	for caller := range callers {
		all.Go(func() {
			for n := caller; time.Since(began) < lasts && ctx.Err() == nil; n += callers {
				o.send(ctx, n, longTimeout, result)
			}
		})
	}
	all.Wait()
	result.lasted = time.Since(began)
	return result
}

// atRate returns once every request has its outcome.
func (o *loadGenerator) atRate(ctx context.Context, rate float64, lasts time.Duration) outcomes {
	result, began := outcomes{lasts, map[int][]time.Duration{}}, time.Now()
	var all sync.WaitGroup
	for n := 0; time.Since(began) < lasts && ctx.Err() == nil; n++ {
		time.Sleep(time.Until(began.Add(time.Duration(float64(n) / rate * float64(time.Second)))))
		all.Go(func() { o.send(ctx, n, envoyTimeout, result) })
	}
	all.Wait()
	return result
}
