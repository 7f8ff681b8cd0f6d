package memcached

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/bradfitz/gomemcache/memcache"
)

// A lane is a gomemcache client with a connection that is only a place in a
// pipe's queue. One goroutine uses it at a time, for a write, a read, or a write
// and then a read, which share one round trip.
//
// A lane sets no deadlines: the pipe's watchdog fails every lane at once when
// replies stop, which a timer for each would only do at greater cost.
type lane struct {
	client *memcache.Client
	pipe   *pipe
	done   chan error

	// What to send. gomemcache's write is held until it reads, so that it enters
	// the pipe whole. Its gets is dropped, as the batch has one for every lane.
	command []byte
	key     string // to read, if any
	reading bool   // gomemcache has come to the gets
	sent    bool

	// What came back, and what gomemcache has yet to read of it.
	stored string
	value  []byte
	unread []byte
}

var lanes = sync.Pool{New: func() any {
	l := &lane{done: make(chan error, 1)}
	l.client = memcache.NewFromSelector(oneServer{})
	l.client.DialContext = func(context.Context, string, string) (net.Conn, error) { return l, nil }
	return l
}}

func (p *pipe) borrowLane(keyToRead string) *lane {
	l := lanes.Get().(*lane)
	l.pipe, l.command, l.key, l.reading, l.sent = p, l.command[:0], keyToRead, false, false
	return l
}

// giveBack ends the use of a lane. After an error, replies can no longer be
// trusted to match their commands, so the pipe ends too.
func (l *lane) giveBack(err error) error {
	if err != nil {
		l.pipe.fail(err)
		return err
	}
	l.pipe = nil
	lanes.Put(l)
	return nil
}

func (l *lane) Write(b []byte) (int, error) {
	if !l.reading {
		l.command = append(l.command, b...)
	}
	return len(b), nil
}

func (l *lane) Read(b []byte) (int, error) {
	if !l.sent {
		if err := l.pipe.exchange(l); err != nil {
			return 0, err
		}
		l.value = append(l.value, endOfValues...)
		l.sent, l.unread = true, l.value
	}
	if !l.reading {
		return copy(b, l.stored), nil // one short line
	}
	if len(l.unread) == 0 {
		return 0, errOutOfStep
	}
	n := copy(b, l.unread)
	l.unread = l.unread[n:]
	return n, nil
}

func (*lane) Close() error                     { return nil }
func (*lane) LocalAddr() net.Addr              { return oneServer{} }
func (*lane) RemoteAddr() net.Addr             { return oneServer{} }
func (*lane) SetDeadline(time.Time) error      { return nil }
func (*lane) SetReadDeadline(time.Time) error  { return nil }
func (*lane) SetWriteDeadline(time.Time) error { return nil }

// oneServer is a lane's selector and address: the Pool has already picked the node.
type oneServer struct{}

func (oneServer) PickServer(string) (net.Addr, error) { return oneServer{}, nil }
func (oneServer) Each(f func(net.Addr) error) error   { return f(oneServer{}) }
func (oneServer) Network() string                     { return "lane" }
func (oneServer) String() string                      { return "lane" }
