// Package memcached is a counters.Store on one or more memcached nodes.
//
// gomemcache speaks the protocol. Beneath it, all of a node's commands share one
// socket, so that many commits cost one system call, and a node that stops
// answering is found out once rather than by each request.
package memcached

import (
	"cmp"
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"log/slog"
	"net"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"time"

	"github.com/cespare/xxhash/v2"
)

// Defaults for Options.
const (
	DefaultPrefix  = "cupo"
	DefaultTimeout = 100 * time.Millisecond
)

// Options say where the nodes are, and how to talk to them.
type Options struct {
	// Nodes are the nodes' addresses. Items are placed by these names, so every
	// replica must spell them alike, in any order.
	Nodes []string
	// Dial connects to a node. By default its address is a TCP HOST:PORT.
	Dial func(ctx context.Context, address string) (net.Conn, error)
	// Prefix starts each item's name. Deployments with different ones share nothing.
	Prefix         string
	TLS            *tls.Config
	User, Password string // for memcached's ASCII authentication (-Y)
	// Timeout is how long a node may be silent, or keep answering later than a
	// quarter of this, before it is marked down.
	Timeout time.Duration
	Log     *slog.Logger
}

// A Pool keeps a connection to each node. An item whose node is down stays
// that node's: moving it would give its owner a second quota.
type Pool struct {
	options     Options
	nodes       []*node
	sessions    atomic.Uint64
	reconnected chan struct{}

	stop    context.CancelFunc
	dialers sync.WaitGroup
}

var prefixSyntax = regexp.MustCompile(`^[A-Za-z0-9_.-]{1,64}$`)

// Open returns once each node has been tried. A node that is down is no error:
// the Pool keeps trying it.
func Open(o Options) (*Pool, error) {
	o.Prefix, o.Timeout, o.Log = cmp.Or(o.Prefix, DefaultPrefix), cmp.Or(o.Timeout, DefaultTimeout), cmp.Or(o.Log, slog.Default())
	switch {
	case len(o.Nodes) == 0:
		return nil, errors.New("no memcached node is named")
	case !prefixSyntax.MatchString(o.Prefix):
		return nil, fmt.Errorf("memcached prefix %q is not 1 to 64 letters, digits, '_', '.' and '-'", o.Prefix)
	case o.Timeout < time.Millisecond:
		return nil, fmt.Errorf("memcached timeout %s is under 1ms", o.Timeout)
	}
	if o.Dial == nil {
		o.Dial = func(ctx context.Context, address string) (net.Conn, error) {
			return new(net.Dialer).DialContext(ctx, "tcp", address)
		}
	}
	p := &Pool{options: o, reconnected: make(chan struct{}, 1)}
	for _, name := range o.Nodes {
		n := newNode(p, strings.TrimSpace(name))
		if slices.ContainsFunc(p.nodes, func(other *node) bool { return other.name == n.name }) {
			return nil, fmt.Errorf("memcached node %q is named twice", name)
		}
		p.nodes = append(p.nodes, n)
	}

	var ctx context.Context
	ctx, p.stop = context.WithCancel(context.Background())
	var tried sync.WaitGroup
	for _, n := range p.nodes {
		tried.Add(1)
		p.dialers.Go(func() { n.keepConnected(ctx, sync.OnceFunc(tried.Done)) })
	}
	tried.Wait()
	return p, nil
}

// Close ends the connections. Commands in flight fail.
func (p *Pool) Close() {
	p.stop()
	p.dialers.Wait()
}

// Nodes gives each node's state, in the order of Options.Nodes.
func (p *Pool) Nodes() []NodeState {
	states := make([]NodeState, len(p.nodes))
	for i, n := range p.nodes {
		states[i] = *n.state.Load()
	}
	return states
}

// nodeFor places a name by rendezvous hashing, so that adding or removing a node
// moves only that node's share. Replicas of every release must agree on it.
func (p *Pool) nodeFor(name string) *node {
	best := p.nodes[0]
	if len(p.nodes) == 1 {
		return best
	}
	hash, highest := xxhash.Sum64String(name), uint64(0)
	for _, n := range p.nodes {
		// SplitMix64's finalizer: without one, the scores of two nodes are related.
		score := hash ^ n.hash
		score = (score ^ score>>30) * 0xbf58476d1ce4e5b9
		score = (score ^ score>>27) * 0x94d049bb133111eb
		if score ^= score >> 31; score >= highest {
			best, highest = n, score
		}
	}
	return best
}

func (p *Pool) key(name string) string { return p.options.Prefix + ":" + name }

// Session implements counters.Store.
func (p *Pool) Session(name string) uint64 {
	if current := p.nodeFor(name).pipeline.Load(); current != nil {
		return current.session
	}
	return 0
}

// Reconnected implements counters.Store.
func (p *Pool) Reconnected() <-chan struct{} { return p.reconnected }
