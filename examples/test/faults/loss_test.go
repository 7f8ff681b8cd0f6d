//go:build !short

package faults

import (
	"bytes"
	"fmt"
	"net/http"
	"testing"

	"github.com/bradfitz/gomemcache/memcache"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
	"github.com/cupo-ratelimit/cupo/examples/internal/stacktest"
)

// store is a client of the env's first node.
func (s *env) store() *memcache.Client { return s.storeAt(s.Memcached[0]) }

func (s *env) storeAt(node *tool.Memcached) *memcache.Client {
	c := memcache.New(node.Addr)
	c.Timeout = longTimeout
	s.t.Cleanup(func() { c.Close() })
	return c
}

// smallNode evicts soon, and in plain order of use.
var smallNode = []string{"-m", "2", "-o", "no_lru_maintainer"}

// evict has memcached push out the env's one item, with others of its size.
func (s *env) evict() {
	s.t.Helper()
	store, name := s.store(), s.onlyItem()
	item, err := store.Get(name)
	testkit.Must(s.t, err)
	filled := 0
	testkit.Eventually(s.t, "an eviction", func() bool {
		for range 2000 {
			filled++
			testkit.Must(s.t, store.Set(&memcache.Item{Key: fmt.Sprintf("%0*d", len(name), filled), Value: item.Value}))
		}
		return len(itemsOf(s.t, s.Memcached[0], "local")) == 0
	})
}

func TestAClientThatUsedIts60GetsNoMoreAfterALoss(t *testing.T) {
	t.Parallel()
	for name, lose := range map[string]func(*env){
		"restart":  func(s *env) { testkit.Must(s.t, s.Memcached[0].Restart()); s.awaitRefill(0) },
		"flush":    func(s *env) { testkit.Must(s.t, s.store().FlushAll()) },
		"eviction": (*env).evict,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := start(t, stack.Options{MemcachedFlags: smallNode})
			r := get("local", key(0))
			s.byEnvoy.hasLeft(r, 60)
			lose(s)
			testkit.Eventually(t, "a refusal to refill the item", func() bool {
				s.byEnvoy.want(r, http.StatusTooManyRequests, 0)
				return s.metric(0, "cupo_refills_total") > 0
			})
			s.restartWith(0)
			s.direct[0].hasLeft(r, 0)
		})
	}
}

func TestALossCostsNothingMoreOnceAReplicaThatSawTheCountIsAsked(t *testing.T) {
	t.Parallel()
	s := start(t, stack.Options{Replicas: 2, NoEnvoy: true})
	knowing, other, r := s.direct[0], s.direct[1], get("local", key(0))
	knowing.spends(r, 60, 10)
	testkit.Must(t, s.store().FlushAll())
	other.spends(r, 60, 55)
	knowing.spends(r, 10, 9)
	other.hasLeft(r, 9)
}

// Some flushes fall between a read and its write, and some between a write and its read-back.
func TestOneReplicaLosesNothingToFlushesUnderLoad(t *testing.T) {
	t.Parallel()
	s := start(t, stack.Options{NoEnvoy: true})
	store := s.store()
	c := startBackgroundLoad(t, 8, func(int) Answer { return s.direct[0].ask(get("roomy", key(0))) })
	for range 30 {
		c.await(5, http.StatusOK)
		testkit.Must(t, store.FlushAll())
	}
	statuses := c.stop()
	if len(statuses) != 1 {
		t.Errorf("statuses are %v", statuses)
	}
	s.direct[0].wantRemaining("roomy", key(0), roomy-statuses[http.StatusOK])
}

func TestADamagedItemIsLoggedAndReplaced(t *testing.T) {
	t.Parallel()
	s := start(t, stack.Options{Replicas: 2, NoEnvoy: true})
	r := get("local", key(0))
	s.direct[0].spends(r, 60, 20)
	item, err := s.store().Get(s.onlyItem())
	testkit.Must(t, err)
	item.Value[len(item.Value)/2] ^= 1
	testkit.Must(t, s.store().Set(item))

	s.direct[0].spends(r, 20, 19)
	stacktest.AwaitLog(t, s.Replicas[0], "it is damaged")
	s.direct[1].hasLeft(r, 19)
}

func TestANewerItemIsLoggedLeftAloneAndCountedByEachReplica(t *testing.T) {
	t.Parallel()
	s := start(t, stack.Options{NoEnvoy: true})
	r := get("local", key(0))
	s.direct[0].spends(r, 60, 20)
	newer := frame(newerFormat, []byte("new"))
	testkit.Must(t, s.store().Set(&memcache.Item{Key: s.onlyItem(), Value: newer}))

	s.direct[0].hasLeft(r, 20)
	stacktest.AwaitLog(t, s.Replicas[0], "written by a newer cupo")
	item, err := s.store().Get(s.onlyItem())
	testkit.Must(t, err)
	if !bytes.Equal(item.Value, newer) {
		t.Errorf("the item is now %q", item.Value)
	}
	s.direct[0].spends(get("deny", key(1)), 60, 59) // the node is still in use
}

func TestANodeWithoutCASIsLoggedAndTreatedAsDown(t *testing.T) {
	t.Parallel()
	s := start(t, stack.Options{NoEnvoy: true, MemcachedFlags: []string{"-C"}})
	stacktest.AwaitLog(t, s.Replicas[0], "start memcached without -C")
	s.direct[0].hasLeft(get("local", key(0)), 60)
	s.direct[0].want(get("deny", key(0)), http.StatusServiceUnavailable, NoHeader)
}
