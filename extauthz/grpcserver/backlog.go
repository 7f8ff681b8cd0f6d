package grpcserver

import (
	"bytes"
	"net"
	"runtime"
	"syscall"
	"time"
)

// A backlogConn is a connection that knows how long its bytes have waited for cupo.
//
// When a server is short of CPU, its backlog stands in the kernel's buffers and
// in Envoy's, where nothing tells how old it is. So whenever the socket holds
// more than grpc-go asks for, a backlogConn moves the rest into memory and notes
// the time. Waiting for a busy Envoy to send more never counts.
//
// Only the connection's one reading goroutine uses its fields. That is also the
// goroutine on which grpc-go calls [Server.screen].
type backlogConn struct {
	net.Conn
	socket syscall.RawConn

	backlog bytes.Buffer
	batches []batch // the backlog's bytes, oldest first
	// waited is how long the bytes of the last Read had been kept waiting.
	waited time.Duration
}

// A batch is bytes that were taken from the socket together.
type batch struct {
	size  int
	taken time.Time
}

const (
	// maxBacklog bounds a connection's memory. Past it, bytes stay in the socket.
	maxBacklog = 16 << 20
	// A read of busyRead bytes holds half a dozen calls or more.
	busyRead = 4 << 10
)

// AuthType makes a backlogConn the AuthInfo of its calls, by which they find it.
func (*backlogConn) AuthType() string { return "backlog" }

func (c *backlogConn) Read(p []byte) (n int, err error) {
	var taken time.Time
	if c.backlog.Len() > 0 {
		n, taken = c.readBacklog(p)
	} else if n, err = c.Conn.Read(p); n >= min(busyRead, len(p)) {
		taken = time.Now()
	} else {
		c.waited = 0
		return n, err
	}
	if n == len(p) {
		c.fillBacklog()
	}
	// Let the calls that were read earlier run first. Otherwise this goroutine
	// would start thousands more, and they would wait unseen in Go's run queue.
	// One yield lets about as many goroutines run as one read holds calls, and
	// each call runs several times, so a reader that is behind yields more often.
	yields := 1
	if c.backlog.Len() > 0 {
		yields = 4
	}
	for range yields {
		runtime.Gosched()
	}
	c.waited = time.Since(taken)
	return n, err
}

// full reports whether the backlog has reached its bound. Its true age is then unknown.
func (c *backlogConn) full() bool { return c.backlog.Len() >= maxBacklog }

// readBacklog also returns when the last of the bytes was taken from the socket.
func (c *backlogConn) readBacklog(p []byte) (n int, taken time.Time) {
	n, _ = c.backlog.Read(p) // it is not empty
	for left := n; left > 0; {
		oldest := &c.batches[0]
		used := min(left, oldest.size)
		taken, left = oldest.taken, left-used
		if oldest.size -= used; oldest.size == 0 {
			c.batches = c.batches[1:]
		}
	}
	if c.backlog.Len() == 0 && c.backlog.Cap() > maxBacklog/64 {
		c.backlog = bytes.Buffer{} // an idle connection keeps little
	}
	return n, taken
}

// fillBacklog takes what the socket holds, without waiting for more. It ignores
// errors: a broken connection fails the next ordinary read too.
func (c *backlogConn) fillBacklog() {
	before := c.backlog.Len()
	_ = c.socket.Read(func(fd uintptr) (done bool) {
		for more := true; more && !c.full(); {
			c.backlog.Grow(32 << 10)
			room := c.backlog.AvailableBuffer()
			n, _ := syscall.Read(int(fd), room[:cap(room)])
			c.backlog.Write(room[:max(n, 0)])
			more = n == cap(room)
		}
		return true
	})
	if size := c.backlog.Len() - before; size > 0 {
		c.batches = append(c.batches, batch{size, time.Now()})
	}
}
