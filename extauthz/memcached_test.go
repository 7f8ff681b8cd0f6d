//go:build !short

package extauthz_test

import (
	"context"
	"log/slog"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/counters/memcached"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
)

func TestOnStoreErrorDoesWhatItSaysAndKeysAreStillChecked(t *testing.T) {
	node := tool.MemcachedFor(t)
	node.Kill()
	pool, err := memcached.Open(memcached.Options{Nodes: []string{node.Addr}, Log: slog.New(slog.DiscardHandler)})
	testkit.Must(t, err)
	t.Cleanup(pool.Close)
	f := start(t, pool.Stores(), policies, someKeys)
	f.expect("api", "a", "200 left=1 allowed", "200 left=0 allowed", "429 left=0 limited")
	f.expect("lenient", "a", "200 allowed", "200 allowed", "200 allowed")
	f.expect("strict", "a", "503 store")
	f.expect("trial", "a", "200 shadow store")
	for _, policy := range []string{"api", "lenient", "strict"} {
		f.expect(policy, "made-up", "401 unauthorized")
	}
}

func TestARequestThatEnvoyHasGivenUpOnIsNotCharged(t *testing.T) {
	pool, err := memcached.Open(memcached.Options{Nodes: []string{tool.MemcachedFor(t).Addr}, Timeout: time.Minute})
	testkit.Must(t, err)
	t.Cleanup(pool.Close)
	ctx, giveUp := context.WithCancel(t.Context())
	giveUp()
	for _, nodes := range [][]counters.Store{nil, pool.Stores()} {
		f := start(t, nodes, policies, someKeys)
		if got := f.ask(ctx, request("lenient", "/", "a")); got != "503 expired" {
			t.Errorf("with %d nodes: got %s", len(nodes), got)
		}
		f.expect("lenient", "a", "200 left=1 allowed")
	}
}
