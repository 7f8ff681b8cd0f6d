//go:build !short

package faults

import (
	"context"
	"log/slog"
	"net"
	"sync/atomic"
	"testing"

	"golang.org/x/net/dns/dnsmessage"

	"github.com/cupo-ratelimit/cupo/counters/memcached"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
)

// serveLoopback answers that every name is 127.0.0.1, or ::1 once it has moved.
func serveLoopback(dns net.PacketConn, moved *atomic.Bool) {
	for packet := make([]byte, 1500); ; {
		n, from, err := dns.ReadFrom(packet)
		var m dnsmessage.Message
		if err != nil || m.Unpack(packet[:n]) != nil {
			return
		}
		q := m.Questions[0]
		header := dnsmessage.ResourceHeader{Name: q.Name, Class: q.Class}
		m.Response, m.Authoritative = true, true
		if q.Type == dnsmessage.TypeA && !moved.Load() {
			m.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AResource{A: [4]byte{127, 0, 0, 1}}}}
		} else if q.Type == dnsmessage.TypeAAAA && moved.Load() {
			m.Answers = []dnsmessage.Resource{{Header: header, Body: &dnsmessage.AAAAResource{AAAA: [16]byte{15: 1}}}}
		}
		if reply, err := m.Pack(); err == nil {
			_, _ = dns.WriteTo(reply, from) // if it is lost, the resolver asks again
		}
	}
}

// A child process can't be given a resolver, so this one opens the pool itself,
// and runs while no other test does.
func TestANodeThatMovesToAnotherAddressIsFollowed(t *testing.T) {
	dns, err := net.ListenPacket("udp", "127.0.0.1:0")
	testkit.Must(t, err)
	defer dns.Close()
	var moved atomic.Bool
	go serveLoopback(dns, &moved)
	defer func(usual *net.Resolver) { net.DefaultResolver = usual }(net.DefaultResolver)
	net.DefaultResolver = &net.Resolver{PreferGo: true, Dial: func(context.Context, string, string) (net.Conn, error) {
		return net.DialUDP("udp", nil, dns.LocalAddr().(*net.UDPAddr))
	}}

	node := tool.MemcachedFor(t)
	_, port, err := net.SplitHostPort(node.Addr)
	testkit.Must(t, err)
	pool, err := memcached.Open(memcached.Options{Nodes: []string{"cache.test:" + port}, Timeout: longTimeout, Log: slog.New(slog.DiscardHandler)})
	testkit.Must(t, err)
	defer pool.Close()
	isUp := func() bool { return pool.Nodes()[0].Up }
	testkit.Eventually(t, "the first address to be used", isUp)

	node.Kill()
	testkit.Eventually(t, "the node to be down", func() bool { return !isUp() })
	node.Args[1], node.Ready = "::1", nil // the value of --listen
	testkit.Must(t, node.Start())
	moved.Store(true)
	testkit.Eventually(t, "the second address to be used", isUp)
}
