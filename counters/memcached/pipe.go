package memcached

import (
	"bufio"
	"context"
	"errors"
	"io"
	"net"
	"runtime"
	"slices"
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
// in order, so each reply belongs to the oldest batch.
type pipe struct {
	session  uint64
	conn     net.Conn
	watchdog *watchdog
	kick     chan struct{} // there is something to write
	loops    sync.WaitGroup

	mu       sync.Mutex
	waiting  []*lane // to be sent
	sent     []batch // oldest first
	inFlight int     // lanes in those
	err      error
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
		for _, b := range append(p.sent, batch{lanes: p.waiting}) {
			b.finish(p.err)
		}
		p.waiting, p.sent = nil, nil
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

// exchange returns once the lane holds its replies.
func (p *pipe) exchange(l *lane) error {
	p.mu.Lock()
	if p.err != nil {
		defer p.mu.Unlock()
		return p.err
	}
	if p.waiting = append(p.waiting, l); len(p.waiting) == 1 {
		p.wakeWriter()
	}
	p.mu.Unlock()
	return <-l.done
}

// wakeWriter needs the lock, and a pipe that has not failed.
func (p *pipe) wakeWriter() {
	select {
	case p.kick <- struct{}{}:
	default:
	}
}

func (p *pipe) writeLoop() error {
	var out []byte
	for range p.kick {
		// Let the requests that are ready to run add their commands first.
		runtime.Gosched()
		if out = p.appendUnsent(out[:0]); len(out) == 0 {
			continue
		}
		if _, err := p.conn.Write(out); err != nil {
			return err
		}
	}
	return nil
}

// appendUnsent adds the commands that there is room for, and starts their clocks.
func (p *pipe) appendUnsent(out []byte) []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	now, room := time.Now(), min(len(p.waiting), maxInFlight-p.inFlight)
	for lanes := range slices.Chunk(p.waiting[:room], maxBatch) {
		b := batch{slices.Clone(lanes), now}
		out, p.sent = b.appendCommands(out), append(p.sent, b)
	}
	p.waiting, p.inFlight = slices.Delete(p.waiting, 0, room), p.inFlight+room
	p.watchdog.arm(now)
	return out
}

func (p *pipe) readLoop() error {
	r := bufio.NewReaderSize(p.conn, 64<<10)
	for {
		if _, err := r.Peek(1); err != nil {
			return err
		}
		b, due := p.oldest()
		if !due {
			return errOutOfStep
		}
		if err := b.readReplies(r); err != nil {
			return err
		}
		p.watchdog.answered(b.sentAt)
		p.mu.Lock()
		p.sent, p.inFlight = slices.Delete(p.sent, 0, 1), p.inFlight-len(b.lanes)
		if len(p.waiting) > 0 && p.err == nil {
			p.wakeWriter()
		}
		p.mu.Unlock()
		b.finish(nil)
	}
}

// oldest is the batch whose replies are next.
func (p *pipe) oldest() (b batch, due bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.sent) == 0 {
		return batch{}, false
	}
	return p.sent[0], true
}

func (p *pipe) oldestSent() (time.Time, bool) {
	b, due := p.oldest()
	return b.sentAt, due
}
