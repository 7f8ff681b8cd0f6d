package counters_test

import (
	"log/slog"
	"runtime"
	"testing"
	"testing/synctest"
	"time"

	"github.com/bradfitz/gomemcache/memcache"

	"github.com/cupo-ratelimit/cupo/counters"
	"github.com/cupo-ratelimit/cupo/counters/memcached"
	"github.com/cupo-ratelimit/cupo/counters/memstore"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
)

// A node is the server behind a cluster's stores, and what tests can do to it.
type node interface {
	connect(t *testing.T, log *slog.Logger) counters.Store
	flush()
	overwrite(name string, value []byte)
	kill()
	revive() // empty
}

type nodeKind struct {
	name  string
	start func(t *testing.T, now func() time.Time) node
	run   func(t *testing.T, test func(*testing.T))
}

// nodeKinds are memstore, whose tests wait in virtual time, and without -short a real memcached.
func nodeKinds() []nodeKind {
	kinds := []nodeKind{{"on memstore", startMemstore, synctest.Test}}
	if !testing.Short() {
		kinds = append(kinds, nodeKind{"on memcached", startMemcached, func(t *testing.T, test func(*testing.T)) { test(t) }})
	}
	return kinds
}

type memstoreNode struct {
	server *memstore.Server
	conns  []*memstore.Conn
}

func startMemstore(_ *testing.T, now func() time.Time) node {
	return &memstoreNode{server: memstore.NewServer("node", now)}
}

func (n *memstoreNode) connect(*testing.T, *slog.Logger) counters.Store {
	conn := n.server.Connect(func(_ memstore.Command, _ string, deliver func()) error {
		runtime.Gosched() // as a network would, let other requests run meanwhile
		deliver()
		return nil
	})
	n.conns = append(n.conns, conn)
	return conn
}

func (n *memstoreNode) flush()                              { n.server.Flush() }
func (n *memstoreNode) overwrite(name string, value []byte) { n.server.Set(name, value) }
func (n *memstoreNode) kill()                               { n.server.Restart() }

func (n *memstoreNode) revive() {
	for _, conn := range n.conns {
		conn.Reconnect()
	}
}

type memcachedNode struct {
	t      *testing.T
	server *tool.Memcached
	client *memcache.Client
}

func startMemcached(t *testing.T, _ func() time.Time) node {
	server := tool.MemcachedFor(t, "-t", "4")
	client := memcache.New(server.Addr)
	client.Timeout = time.Minute
	t.Cleanup(func() { _ = client.Close() })
	return &memcachedNode{t, server, client}
}

func (n *memcachedNode) connect(t *testing.T, log *slog.Logger) counters.Store {
	// A crowded test machine must not pass for an outage.
	pool, err := memcached.Open(memcached.Options{Nodes: []string{n.server.Addr}, Timeout: time.Minute, Log: log})
	testkit.Must(t, err)
	t.Cleanup(pool.Close)
	return pool.Stores()[0]
}

func (n *memcachedNode) flush() { testkit.Must(n.t, n.client.FlushAll()) }

func (n *memcachedNode) overwrite(name string, value []byte) {
	testkit.Must(n.t, n.client.Set(&memcache.Item{Key: memcached.DefaultPrefix + ":" + name, Value: value}))
}

func (n *memcachedNode) kill()   { n.server.Kill() }
func (n *memcachedNode) revive() { testkit.Must(n.t, n.server.Start()) }
