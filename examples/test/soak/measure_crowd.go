package main

import (
	"context"
	"errors"
	"net/http"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/examples/internal/driver"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
	"github.com/cupo-ratelimit/cupo/examples/test/faults"
)

// measureCrowd gives one Envoy worker, on the shipped envoy.yaml, more clients
// than it can serve promptly. cupo has CPU to spare, so it should shed nothing.
func measureCrowd(ctx context.Context, s scale) error {
	const keys = 1000
	requests := make([][]byte, keys)
	for n := range requests {
		requests[n] = faults.Request("", keyOf(n).ID, "").HTTP()
	}
	t := newTable("crowd: one Envoy worker on the shipped envoy.yaml, and one replica", "clients\trequests\t200/s\tshed by cupo\ttimed out in Envoy")
	defer t.Flush()
	for _, crowd := range []struct {
		name string
		load driver.Load
	}{
		{"3,000 with keep-alive", driver.Load{Streams: 3000, Duration: s.time(10 * time.Second)}},
		{"a burst of 4,000", driver.Load{Streams: 4000, Count: 4000, Duration: longTimeout}},
	} {
		servers, err := stack.Start(stack.Options{Config: limitsOf(hugeLimit), Keys: keysUpTo(keys), Envoy: envoytest.Options{Workers: 1}})
		if err != nil {
			return err
		}
		crowd.load.Addrs, crowd.load.Conns, crowd.load.Request = []string{servers.Envoy.Addr}, 1, inTurn(requests)
		result, errLoad := driver.HTTP(ctx, crowd.load)
		shed, errShed := servers.Replicas[0].Metric("cupo_errors_total", `cause="overloaded"`)
		timedOut, errStat := servers.Envoy.Stat("cluster.cupo.upstream_rq_timeout")
		if err := errors.Join(errLoad, errShed, errStat, servers.Close()); err != nil {
			return err
		}
		t.row("%s\t%d\t%.0f\t%.0f\t%.1f%%", crowd.name, result.Sent(), float64(result.Statuses[http.StatusOK])/result.Elapsed.Seconds(),
			shed, 100*float64(timedOut)/float64(result.Sent()))
	}
	return nil
}
