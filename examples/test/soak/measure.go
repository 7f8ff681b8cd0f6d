package main

import (
	"context"
	"errors"
	"fmt"
	"net/http"
	"time"

	"github.com/cupo-ratelimit/cupo/examples/internal/driver"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
	"github.com/cupo-ratelimit/cupo/examples/test/faults"
)

// A scale shortens a measurement, and leaves its rates alone.
type scale float64

func (s scale) time(d time.Duration) time.Duration {
	return max(time.Duration(float64(d)*float64(s)), 200*time.Millisecond)
}

const (
	// longTimeout is a deadline that lets every request be counted, and so checked.
	longTimeout = 30 * time.Second
	// hugeLimit is a limit that no measurement reaches.
	hugeLimit = 1_000_000_000
)

// limitsOf is a cupo.yaml with the limits of the policy tiered, in a window that
// outlasts a measurement. Replies describe the account's.
func limitsOf(accountLimit int) string {
	return fmt.Sprintf(`default: api
policies:
  api:
    algorithm: first-request
    limits:
      - {name: account, per: account, limit: %d, window: 1d}
      - {name: key, per: key, limit: %d, window: 1d}
      - {name: writes, per: key, limit: 60, window: 1d, match: {methods: [POST, PATCH]}}
    costs: [{match: {paths: [/quota]}, cost: 0}]
  guests:
    auth: none
    limits: [{name: client, per: "header:x-client", limit: 60, window: 1d, algorithm: first-request}]
`, accountLimit, hugeLimit)
}

// onStack runs a measurement on replicas that are called directly, not through Envoy.
func onStack(o stack.Options, measure func(*stack.Stack) error) error {
	o.NoEnvoy, o.MemcachedFlags = true, append(o.MemcachedFlags, "-t", "4")
	servers, err := stack.Start(o)
	if err != nil {
		return err
	}
	return errors.Join(measure(servers), servers.Close())
}

// checksOf encodes a request for each of the first keys.
func checksOf(keys int) [][]byte {
	checks := make([][]byte, keys)
	for n := range checks {
		checks[n] = faults.Request("", keyOf(n).ID, "").Check()
	}
	return checks
}

// inTurn is a driver.Load.Request that goes round the checks.
func inTurn(checks [][]byte) func([]byte, int) []byte {
	return func(buf []byte, n int) []byte { return append(buf, checks[n%len(checks)]...) }
}

// admitAll sends a load, and fails unless every request passes.
func admitAll(ctx context.Context, load driver.Load) (driver.Result, error) {
	load.Timeout = longTimeout
	result, err := driver.GRPC(ctx, driver.ExtAuthz, load)
	if err == nil && result.Statuses[http.StatusOK] != result.Sent() {
		err = fmt.Errorf("statuses are %v, and %d requests failed: %s", result.Statuses, result.Failed, result.Failure)
	}
	return result, err
}

// charged is what the accounts of the first keys have used of hugeLimit.
func charged(ctx context.Context, r *stack.Replica, keys int) (used int, err error) {
	caller, err := faults.Dial(r.Addr)
	if err != nil {
		return 0, err
	}
	defer caller.Close()
	ctx, cancel := context.WithTimeout(ctx, longTimeout)
	defer cancel()
	for n := 0; n < keys; n += keysInAccount {
		answer, err := caller.Ask(ctx, faults.Request("", keyOf(n).ID, "/quota").Check())
		if err != nil {
			return 0, err
		}
		if answer.Remaining == faults.NoHeader {
			return 0, fmt.Errorf("reading a quota gave a %d", answer.Status)
		}
		used += hugeLimit - answer.Remaining
	}
	return used, nil
}

// total sums a metric over the replicas.
func total(servers *stack.Stack, metric string) (int, error) {
	value, err := servers.Metric(metric)
	return int(value), err
}
