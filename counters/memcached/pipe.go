package memcached

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"runtime"
	"sync"
	"time"
)

var (
	errOutOfStep = errors.New("it sent a reply that matches no command")
	errHungUp    = errors.New("it closed the connection")
)

// maxInFlight is how many commands may await the node at once. The rest wait
// their turn here, where a backlog of our own making is not held against it.
const maxInFlight = 512

// A pipe carries the commands of many lanes over one socket. memcached answers
// in order, so each reply belongs to the lane at the head of the queue.
type pipe struct {
	session  uint64
	conn     net.Conn
	watchdog *watchdog
	kick     chan struct{} // there is something to write
	loops    sync.WaitGroup

	mu     sync.Mutex
	queue  []*lane // waiting for replies, oldest first
	unsent int     // how many at its end are yet to be written
	err    error
}

func newPipe(raw net.Conn, session uint64, timeout time.Duration) *pipe {
	p := &pipe{session: session, kick: make(chan struct{}, 1)}
	p.watchdog = &watchdog{Conn: raw, timeout: timeout, oldestSent: p.oldestSent}
	p.conn = p.watchdog
	return p
}

func (p *pipe) start(ctx context.Context) {
	stop := context.AfterFunc(ctx, func() { p.fail(ctx.Err()) })
	p.loops.Go(func() { p.fail(p.writeLoop()) })
	p.loops.Go(func() {
		p.fail(p.readLoop())
		stop()
		// Only now is nothing writing to the lanes' buffers.
		p.mu.Lock()
		defer p.mu.Unlock()
		for _, l := range p.queue {
			l.done <- p.err
		}
		p.queue, p.unsent = nil, 0
	})
}

// wait returns why the pipe ended.
func (p *pipe) wait() error {
	p.loops.Wait()
	return p.err
}

// fail ends the pipe, and with it every command that is waiting.
func (p *pipe) fail(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.err != nil {
		return
	}
	if errors.Is(err, io.EOF) {
		err = errHungUp
	}
	p.err = err
	close(p.kick)
	_ = p.watchdog.Close() // the socket itself: TLS would try to say goodbye
}

func (p *pipe) send(l *lane) error {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.err != nil {
		return p.err
	}
	p.queue = append(p.queue, l)
	if p.unsent++; p.unsent == 1 {
		p.wakeWriter()
	}
	return nil
}

// wakeWriter needs the lock, and a pipe that has not failed.
func (p *pipe) wakeWriter() {
	select {
	case p.kick <- struct{}{}:
	default:
	}
}

func (p *pipe) writeLoop() error {
	var batch []byte
	for range p.kick {
		// Let the requests that are ready to run add their commands first.
		runtime.Gosched()
		if batch = p.appendUnsent(batch[:0]); len(batch) == 0 {
			continue
		}
		if _, err := p.conn.Write(batch); err != nil {
			return err
		}
	}
	return nil
}

// appendUnsent adds the commands that there is room for, and starts their clocks.
func (p *pipe) appendUnsent(batch []byte) []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	now := time.Now()
	for _, l := range p.queue[len(p.queue)-p.unsent : min(len(p.queue), maxInFlight)] {
		batch, l.sentAt = append(batch, l.command...), now
		p.unsent--
	}
	p.watchdog.arm(now)
	return batch
}

func (p *pipe) readLoop() error {
	r := bufio.NewReaderSize(p.conn, 64<<10)
	for {
		if _, err := r.Peek(1); err != nil {
			return err
		}
		l := p.head()
		if l == nil {
			return errOutOfStep
		}
		for i := range l.awaited {
			var err error
			if l.replies, err = appendReply(l.replies, r); err != nil {
				return err
			}
			if i == 0 {
				l.firstReply = len(l.replies)
			}
		}
		p.watchdog.answered(l.sentAt)
		p.mu.Lock()
		p.queue = p.queue[1:]
		if p.unsent > 0 && len(p.queue)-p.unsent == maxInFlight/2 && p.err == nil {
			p.wakeWriter()
		}
		p.mu.Unlock()
		l.done <- nil
	}
}

// head is the lane whose replies are next, if its command has been sent.
func (p *pipe) head() *lane {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.queue) == p.unsent {
		return nil
	}
	return p.queue[0]
}

func (p *pipe) oldestSent() (time.Time, bool) {
	if l := p.head(); l != nil {
		return l.sentAt, true
	}
	return time.Time{}, false
}
