package main

import (
	"context"
	"errors"
	"fmt"
	"net"
	"net/http"
	"runtime"
	"sync/atomic"
	"time"

	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/protobuf/proto"

	"github.com/cupo-ratelimit/cupo/examples/internal/driver"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
	"github.com/cupo-ratelimit/cupo/examples/test/faults"
)

const hotRate = 5000

// measureHotAccount has many replicas, near and far, compete for one item.
func measureHotAccount(ctx context.Context, s scale) (err error) {
	for _, layout := range []struct{ replicas, far int }{{8, 1}, {16, 1}, {16, 16}} {
		if ctx.Err() == nil {
			err = errors.Join(err, measureContention(ctx, layout.replicas, layout.far, s.time(10*time.Second)))
		}
	}
	return err
}

func measureContention(ctx context.Context, replicas, far int, duration time.Duration) error {
	// A proxy that sleeps in the kernel keeps its processor, so give each its own.
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(runtime.GOMAXPROCS(0) + far))
	var proxies []net.Listener
	defer func() {
		for _, p := range proxies {
			p.Close()
		}
	}()
	var routes []string
	via := func(replica int, node string) (string, error) {
		if replica < far {
			proxy, err := delayTo(node, time.Millisecond)
			if err != nil {
				return "", err
			}
			proxies, node = append(proxies, proxy), proxy.Addr().String()
		}
		routes = append(routes, node)
		return node, nil
	}

	// Refusals are cheap, so only the last hundredth are refused.
	requests := int(hotRate * duration.Seconds())
	limit := requests * 99 / 100
	return onStack(stack.Options{Config: limitsOf(limit), Keys: keysUpTo(keysInAccount), Replicas: replicas, Via: via}, func(servers *stack.Stack) error {
		told := make([]atomic.Int32, limit) // how many admissions were told each Remaining
		load := driver.Load{
			Conns: 1, Streams: 1000, Rate: hotRate, Duration: duration, Timeout: longTimeout, Request: inTurn(checksOf(keysInAccount)),
			Reply: func(_ int, encoded []byte) {
				var reply authv3.CheckResponse
				err := proto.Unmarshal(encoded, &reply)
				if a := faults.AnswerOf(&reply); err == nil && a.Status == http.StatusOK && a.Remaining >= 0 && a.Remaining < limit {
					told[a.Remaining].Add(1)
				}
			},
		}
		trips := make([]time.Duration, replicas)
		for i, r := range servers.Replicas {
			var err error
			if trips[i], err = roundTrip(routes[i]); err != nil {
				return err
			}
			load.Addrs = append(load.Addrs, r.Addr)
		}
		result, err := driver.GRPC(ctx, driver.ExtAuthz, load)
		local, err2 := total(servers, localDecisionsMetric)
		if err := errors.Join(err, err2); err != nil {
			return err
		}

		t := newTable(fmt.Sprintf("hot: one account at %d requests a second over %d replicas, %d of them far from memcached", hotRate, replicas, far),
			"replica\tto memcached\trequests\tp50\tp99\tslowest")
		for i, r := range result.ByAddr {
			t.row("%d\t%.2f ms\t%d\t%s\t%s\t%s", i+1, trips[i].Seconds()*1000, r.Sent(), ms(r.Quantile(0.5)), ms(r.Quantile(0.99)), ms(r.Quantile(1)))
		}
		t.Flush()
		once := 0
		for i := range told {
			if told[i].Load() == 1 {
				once++
			}
		}
		admitted := result.Statuses[http.StatusOK]
		others := result.Sent() - admitted - result.Statuses[http.StatusTooManyRequests]
		fmt.Printf("\nlimit %d, admitted %d, values of Remaining seen once %d, errors %d, decided without memcached %d\n", limit, admitted, once, others, local)
		if admitted != limit || once != limit {
			return fmt.Errorf("%d replicas, %d far: the count is not exact", replicas, far)
		}
		return nil
	})
}
