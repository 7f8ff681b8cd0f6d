//go:build !short

package e2e

import (
	"fmt"
	"net/http"
	"slices"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

// The tests here take all the CPU there is, so they do not run beside the others.

// multiplexed returns the caller on several HTTP/2 connections, which between
// them carry thousands of requests at once with no need of as many sockets.
func multiplexed(c caller) (callers [8]caller) {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	for i := range callers {
		c.client = &http.Client{Timeout: 2 * testkit.Timeout, Transport: &http.Transport{Protocols: &protocols}}
		c.t.Cleanup(c.client.CloseIdleConnections)
		c.spend(len(c.urls), http.MethodGet, "/healthz")
		callers[i] = c
	}
	return callers
}

func wantEachRemainingOnce(t *testing.T, replies []reply, limit int) {
	t.Helper()
	if got := admitted(t, replies); got != limit {
		t.Fatalf("%d of %d passed, want %d", got, len(replies), limit)
	}
	var remaining []int
	for _, r := range replies {
		if r.status == 200 {
			remaining = append(remaining, r.number("RateLimit-Remaining"))
		} else {
			r.wantRefusal(limit)
		}
	}
	slices.Sort(remaining)
	for want, got := range remaining {
		if got != want {
			t.Fatalf("want each Remaining below %d once, got %v", limit, remaining)
		}
	}
}

func TestOf2000RequestsAtOnceOverThreeReplicasExactlyTheLimitPass(t *testing.T) {
	for policy, limit := range map[string]int{"tiered": 300, "sliding": 300, "calendar": 60} {
		t.Run(policy, func(t *testing.T) {
			s, keys, path := shipped(t), freshAccount(), "/"+policy
			burst := func(k stack.Key) []reply {
				callers := multiplexed(as(t, s, k))
				if policy == "calendar" {
					awaitTimeLeftIn(time.Minute)
				}
				return inParallel(2000, 2000, func(i int) reply { return callers[i%len(callers)].get(path) })
			}
			wantEachRemainingOnce(t, burst(keys[0]), limit)
			for i, replica := range s.Replicas {
				if n, err := replica.Metric(decisions, fmt.Sprintf("policy=%q", policy)); err != nil || n < 100 {
					t.Errorf("replica %d decided only %v of them (%v)", i, n, err)
				}
			}
			if policy == "calendar" {
				return
			}
			if got := admitted(t, burst(keys[1])); got != 300 {
				t.Fatalf("the account's second key got %d", got)
			}
			as(t, s, keys[2]).get(path).
				wantTieredRefusal(600, "Superaste 600 peticiones por minuto con esta cuenta. Espera y reintenta.")
		})
	}
}

func TestAnAccountWith50000ActiveKeysKeepsBothItsLimits(t *testing.T) {
	const width, spare = 50_000, 500
	keys := make([]stack.Key, width)
	for i := range keys {
		keys[i] = key(fmt.Sprint("k", i), "wide", "")
	}
	s := ownStack(t, stack.Options{Replicas: 2, Keys: stack.KeysYAML(keys...), Config: fmt.Sprintf(`
default: api
policies:
  api:
    algorithm: first-request
    limits:
      - {name: key, per: key, limit: 2, window: 1h}
      - {name: account, per: account, limit: %d, window: 1h}
`, width+spare)})
	useEach := func(keys []stack.Key) (passed int) {
		for batch := range slices.Chunk(keys, 5000) {
			passed += admitted(t, inParallel(len(batch), 64, func(i int) reply { return as(t, s, batch[i]).get("/ping") }))
		}
		return passed
	}
	if got := useEach(keys); got != width {
		t.Fatalf("%d keys got their first request, want %d", got, width)
	}
	// The first keys were counted while the account was narrow, and the last when it was wide.
	for _, k := range []stack.Key{keys[0], keys[width/2], keys[width-1]} {
		as(t, s, k).allows(1, "/ping").wantRefusal(2)
	}
	passed := 3 + useEach(keys[1:1+2*spare])
	// A race across items may refuse too early. Requests made one by one get what it left.
	for next := 1 + 2*spare; passed <= spare && as(t, s, keys[next]).get("/ping").status == 200; next++ {
		passed++
	}
	if passed != spare {
		t.Fatalf("%d more passed, want %d", passed, spare)
	}
	as(t, s, keys[width-2]).get("/ping").wantRefusal(width + spare)
}
