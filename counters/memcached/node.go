package memcached

import (
	"context"
	"crypto/tls"
	"errors"
	"fmt"
	"net"
	"sync/atomic"
	"time"

	"github.com/bradfitz/gomemcache/memcache"
)

const (
	redialInterval = 250 * time.Millisecond
	// dialTimeout keeps a lost SYN from delaying a node's return by more than a second.
	dialTimeout = time.Second
	probeItem   = "probe"
)

var errNoCAS = errors.New("it has compare-and-swap turned off, so nothing can be counted on it; start memcached without -C")

// NodeState is how a node stands with this replica.
type NodeState struct {
	Name  string
	Up    bool
	Since time.Time
	Error string // why it is down
}

// A node is one memcached server, as a counters.Store.
type node struct {
	pool    *Pool
	name    string
	changed chan struct{}

	pipeline atomic.Pointer[pipeline] // nil while the node is down
	state    atomic.Pointer[NodeState]
	probing  atomic.Bool
}

func newNode(p *Pool, name string) *node {
	return &node{pool: p, name: name, changed: make(chan struct{}, 1)}
}

func (n *node) Name() string             { return n.name }
func (n *node) Changed() <-chan struct{} { return n.changed }

func (n *node) Session() uint64 {
	if p := n.pipeline.Load(); p != nil && !p.failed.Load() {
		return p.session
	}
	return 0
}

func (n *node) setPipeline(p *pipeline) {
	n.pipeline.Store(p)
	select {
	case n.changed <- struct{}{}:
	default:
	}
}

// keepConnected holds the node's connection until ctx ends. A connection that
// breaks is replaced at once, unless it had only just been made.
func (n *node) keepConnected(ctx context.Context, tried func()) {
	defer tried()
	for ctx.Err() == nil {
		nextDial := time.After(redialInterval)
		p, err := n.connect(ctx)
		if err == nil {
			n.setPipeline(p)
			n.report(nil)
			tried()
			err = p.wait()
			n.setPipeline(nil)
		}
		if ctx.Err() == nil {
			n.report(err)
			tried()
		}
		select {
		case <-nextDial:
		case <-ctx.Done():
		}
	}
}

// report records the node's state, and logs it when it goes up or down.
func (n *node) report(problem error) {
	state := NodeState{Name: n.name, Up: problem == nil, Since: time.Now()}
	if problem != nil {
		state.Error = problem.Error()
	}
	switch last := n.state.Load(); {
	case last != nil && last.Up == state.Up:
		state.Since = last.Since
		if errors.Is(problem, errNoCAS) && last.Error != state.Error {
			n.pool.options.Log.Error("memcached node is misconfigured", "node", n.name, "reason", problem)
		}
	case state.Up:
		n.pool.options.Log.Info("memcached node is up", "node", n.name)
	default:
		n.pool.options.Log.Error("memcached node is down", "node", n.name, "reason", problem)
	}
	n.state.Store(&state)
}

// connect resolves the node's name anew, and returns a connection that has
// passed the handshake.
func (n *node) connect(ctx context.Context) (*pipeline, error) {
	o := &n.pool.options
	dialing, cancel := context.WithTimeout(ctx, max(dialTimeout, o.Timeout))
	defer cancel()
	raw, err := o.Dial(dialing, n.name)
	if err != nil {
		return nil, err
	}
	p := newPipeline(raw, n.pool.sessions.Add(1), o.Timeout)
	p.watchdog.late = func() {
		if n.pipeline.Load() == p { // not while a node that is down is being tried
			n.pool.probeOthers(n)
		}
	}
	if o.TLS != nil {
		config := o.TLS.Clone()
		if config.ServerName == "" {
			config.ServerName, _, _ = net.SplitHostPort(n.name)
		}
		secure := tls.Client(p.conn, config)
		if err := secure.HandshakeContext(dialing); err != nil {
			return nil, errors.Join(fmt.Errorf("TLS handshake: %w", err), raw.Close())
		}
		p.conn = secure
	}
	p.start(ctx)
	if err := n.handshake(p); err != nil {
		p.fail(err)
		_ = p.wait()
		return nil, err
	}
	return p, nil
}

// handshake signs in, and checks that the node gives CAS tokens.
func (n *node) handshake(p *pipeline) error {
	o := &n.pool.options
	key := n.pool.key(probeItem)
	if o.User != "" {
		login := &memcache.Item{Key: key, Value: []byte(o.User + " " + o.Password)}
		if _, _, err := p.do((*memcache.Client).Set, login, ""); err != nil {
			return fmt.Errorf("signing in as %q: %w", o.User, err)
		}
	}
	_, _, err := p.do((*memcache.Client).Set, &memcache.Item{Key: key, Expiration: 60}, key)
	return err
}
