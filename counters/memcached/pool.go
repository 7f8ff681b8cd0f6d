// Package memcached makes a counters.Store of each of a list of memcached nodes.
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

	"github.com/cupo-ratelimit/cupo/counters"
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
	// Timeout is how long a node may be silent, while a reply is due, before it is marked
	// down. One that is slow but answers is waited for.
	Timeout time.Duration
	Log     *slog.Logger
}

// A Pool keeps a connection to each node.
type Pool struct {
	options  Options
	nodes    []*node
	sessions atomic.Uint64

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
	p := &Pool{options: o}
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

// Stores are the nodes, for [counters.Options].
func (p *Pool) Stores() []counters.Store {
	stores := make([]counters.Store, len(p.nodes))
	for i, n := range p.nodes {
		stores[i] = n
	}
	return stores
}

func (p *Pool) key(name string) string { return p.options.Prefix + ":" + name }

// probeOthers follows a late reply from one node. If the others have fallen silent too, that
// is found out meanwhile, so a request that moves on to them does not wait all over again.
func (p *Pool) probeOthers(late *node) {
	for _, n := range p.nodes {
		if n != late && n.probing.CompareAndSwap(false, true) {
			go func() {
				defer n.probing.Store(false)
				_, _ = n.Get(probeItem) // the node reports its own failure
			}()
		}
	}
}
