package main

import (
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"regexp"
	"strconv"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
	"github.com/cupo-ratelimit/cupo/examples/internal/driver"
)

var callgrindTotal = regexp.MustCompile(`(?m)^totals: (\d+)`)

// countInstructions runs Envoy under callgrind, with one request in flight.
// Unlike a timing, the count does not depend on what else the machine is doing.
func (b *bench) countInstructions(ctx context.Context, c candidate, traffic *traffic) (sample, error) {
	const warmUp, requests = 200, 1000

	valgrind, err := tool.Find("valgrind")
	if err != nil {
		return nil, err
	}
	t, err := b.beginTurn(ctx, c, traffic)
	if err != nil {
		return nil, err
	}
	defer t.env.close()

	t.env.timeout = time.Minute // valgrind is slow, most of all on code that it has not met
	proxy, err := t.startEnvoy(1)
	if err != nil {
		return nil, err
	}
	proxy.Kill()
	profile := filepath.Join(t.env.dir, "callgrind.out")
	proxy.Path, proxy.Args = valgrind, append([]string{
		"--tool=callgrind", "--instr-atstart=no", "--callgrind-out-file=" + profile, proxy.Path,
	}, proxy.Args...)
	if err := proxy.Start(); err != nil {
		return nil, err
	}

	tell := func(order string) error {
		return tool.Run(ctx, t.env.dir, "callgrind_control", order, strconv.Itoa(proxy.PID()))
	}
	send := func(count int) error {
		_, err := t.viaEnvoy(ctx, driver.Load{Conns: 1, Streams: 1, Count: count, Duration: longestWarmUp})
		return err
	}
	if err := errors.Join(tell("--instr=on"), send(warmUp), tell("--zero"), send(requests), tell("--dump"), t.verify(ctx)); err != nil {
		return nil, err
	}
	dump, err := os.ReadFile(profile + ".1")
	if err != nil {
		return nil, err
	}
	found := callgrindTotal.FindSubmatch(dump)
	if found == nil {
		return nil, fmt.Errorf("callgrind's dump has no total: %s", proxy.Log())
	}
	total, err := strconv.ParseFloat(string(found[1]), 64)
	return sample{instructions: total / requests}, err
}
