package memcached

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/bradfitz/gomemcache/memcache"
)

// A lane is a gomemcache client with a connection that is only a place in a
// pipe's queue. One goroutine uses it at a time.
//
// What gomemcache writes is held until it reads, so that a command enters the
// pipe whole. A lane sets no deadlines: the pipe's watchdog fails every lane at
// once when replies stop, which a timer for each would only do at greater cost.
type lane struct {
	client *memcache.Client
	pipe   *pipe

	// readAhead is a key that the caller will Get right after its next command.
	// That gets is sent along, and both replies come in one round trip.
	readAhead string

	command    []byte
	replies    []byte // filled by the pipe
	firstReply int    // its length
	unread     []byte
	awaited    int
	sentAt     time.Time
	done       chan error
}

var lanes = sync.Pool{New: func() any {
	l := &lane{done: make(chan error, 1)}
	l.client = memcache.NewFromSelector(oneServer{})
	l.client.DialContext = func(context.Context, string, string) (net.Conn, error) { return l, nil }
	return l
}}

func (p *pipe) borrowLane() *lane {
	l := lanes.Get().(*lane)
	l.pipe = p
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
	if len(l.unread) == 0 { // otherwise this is the gets that went ahead
		l.command = append(l.command, b...)
	}
	return len(b), nil
}

func (l *lane) Read(b []byte) (int, error) {
	if len(l.unread) == 0 {
		if err := l.exchange(); err != nil {
			return 0, err
		}
	}
	// Stop at the end of the first reply, or gomemcache's buffer would swallow the
	// second, and its command would seem to be a new one.
	end := len(l.unread)
	if ahead := len(l.replies) - l.firstReply; end > ahead {
		end -= ahead
	}
	n := copy(b, l.unread[:end])
	l.unread = l.unread[n:]
	return n, nil
}

func (l *lane) exchange() error {
	if len(l.command) == 0 {
		return errOutOfStep
	}
	l.awaited, l.replies = 1, l.replies[:0]
	if l.readAhead != "" {
		l.command = append(append(append(l.command, "gets "...), l.readAhead...), "\r\n"...)
		l.awaited, l.readAhead = 2, ""
	}
	err := l.pipe.send(l)
	if err == nil {
		err = <-l.done
	}
	l.command, l.unread = l.command[:0], l.replies
	return err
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
