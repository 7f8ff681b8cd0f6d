package memcached

import (
	"context"
	"net"
	"sync"
	"time"

	"github.com/bradfitz/gomemcache/memcache"
)

// A virtualConn is the net.Conn under one gomemcache client. It has no socket: it hands the
// client's command to a pipeline, and plays the reply back. One goroutine uses it at a time.
//
// It ignores deadlines. The pipeline's watchdog fails every command at once when replies
// stop, which costs less than a timer for each.
type virtualConn struct {
	client   *memcache.Client
	pipeline *pipeline
	done     chan error

	// What to send. The client's write command is buffered until it asks for the reply, so
	// that it is sent whole. Its gets is dropped, as a batch sends one gets for all its keys.
	command []byte
	key     string // to read, if any
	reading bool   // the client has finished its write, and is on its gets
	sent    bool

	// What came back, and what gomemcache has yet to read of it.
	stored string // the reply to the write
	value  []byte
	unread []byte
}

var virtualConns = sync.Pool{New: func() any {
	vc := &virtualConn{done: make(chan error, 1)}
	vc.client = memcache.NewFromSelector(oneServer{})
	vc.client.DialContext = func(context.Context, string, string) (net.Conn, error) { return vc, nil }
	return vc
}}

func (vc *virtualConn) Write(b []byte) (int, error) {
	if !vc.reading {
		vc.command = append(vc.command, b...)
	}
	return len(b), nil
}

func (vc *virtualConn) Read(b []byte) (int, error) {
	if !vc.sent {
		if err := vc.pipeline.exchange(vc); err != nil {
			return 0, err
		}
		vc.value = append(vc.value, endOfValues...)
		vc.sent, vc.unread = true, vc.value
	}
	if !vc.reading {
		return copy(b, vc.stored), nil // one short line
	}
	if len(vc.unread) == 0 {
		return 0, errUnmatchedReply
	}
	n := copy(b, vc.unread)
	vc.unread = vc.unread[n:]
	return n, nil
}

func (*virtualConn) Close() error                     { return nil }
func (*virtualConn) LocalAddr() net.Addr              { return oneServer{} }
func (*virtualConn) RemoteAddr() net.Addr             { return oneServer{} }
func (*virtualConn) SetDeadline(time.Time) error      { return nil }
func (*virtualConn) SetReadDeadline(time.Time) error  { return nil }
func (*virtualConn) SetWriteDeadline(time.Time) error { return nil }

// oneServer is the client's selector and address: the Pool has already picked the node.
type oneServer struct{}

func (oneServer) PickServer(string) (net.Addr, error) { return oneServer{}, nil }
func (oneServer) Each(f func(net.Addr) error) error   { return f(oneServer{}) }
func (oneServer) Network() string                     { return "virtual" }
func (oneServer) String() string                      { return "virtual" }
