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
	"sync/atomic"
	"time"
)

var (
	errUnmatchedReply = errors.New("it sent a reply that matches no command")
	errHungUp         = errors.New("it closed the connection")
)

// maxInFlight is how many commands may await the node at once. The rest wait here, unsent.
const maxInFlight = 512

// A pipeline carries the commands of many virtual connections over one socket. memcached answers
// in order, so each reply belongs to the oldest batch.
type pipeline struct {
	session  uint64
	conn     net.Conn // the watchdog, or TLS over it
	watchdog *watchdog
	writable chan struct{} // there is something to write
	loops    sync.WaitGroup
	failed   atomic.Bool // err is set

	mu       sync.Mutex
	waiting  []*virtualConn // to be sent
	sent     []batch        // oldest first
	inFlight int            // commands in those
	err      error
}

func newPipeline(raw net.Conn, session uint64, timeout time.Duration) *pipeline {
	p := &pipeline{session: session, writable: make(chan struct{}, 1)}
	p.watchdog = &watchdog{Conn: raw, timeout: timeout, oldestSent: p.oldestSent, late: func() {}}
	p.conn = p.watchdog
	return p
}

func (p *pipeline) start(ctx context.Context) {
	stop := context.AfterFunc(ctx, func() { p.fail(ctx.Err()) })
	p.loops.Go(func() { p.fail(p.writeLoop()) })
	p.loops.Go(func() {
		p.fail(p.readLoop())
		stop()
		// Fail the waiting commands only now that readLoop has stopped writing to their buffers.
		p.mu.Lock()
		defer p.mu.Unlock()
		for _, b := range append(p.sent, batch{conns: p.waiting}) {
			b.finish(p.err)
		}
		p.waiting, p.sent = nil, nil
	})
}

// wait returns why the pipeline ended.
func (p *pipeline) wait() error {
	p.loops.Wait()
	return p.err
}

// fail ends the pipeline, and with it every command that is waiting.
func (p *pipeline) fail(err error) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.err != nil {
		return
	}
	if errors.Is(err, io.EOF) {
		err = errHungUp
	}
	p.err = err
	p.failed.Store(true)
	close(p.writable)
	_ = p.watchdog.Close() // the socket itself: TLS would try to say goodbye
}

// exchange returns once the virtualConn holds its replies.
func (p *pipeline) exchange(vc *virtualConn) error {
	p.mu.Lock()
	if p.err != nil {
		defer p.mu.Unlock()
		return p.err
	}
	if p.waiting = append(p.waiting, vc); len(p.waiting) == 1 {
		p.wakeWriter()
	}
	p.mu.Unlock()
	return <-vc.done
}

// wakeWriter needs the lock, and a pipeline that has not failed.
func (p *pipeline) wakeWriter() {
	select {
	case p.writable <- struct{}{}:
	default:
	}
}

func (p *pipeline) writeLoop() error {
	var out []byte
	for range p.writable {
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

// appendUnsent adds the commands that there is room for, and notes when they were sent.
func (p *pipeline) appendUnsent(out []byte) []byte {
	p.mu.Lock()
	defer p.mu.Unlock()
	now, room := time.Now(), min(len(p.waiting), maxInFlight-p.inFlight)
	for conns := range slices.Chunk(p.waiting[:room], maxBatch) {
		b := batch{slices.Clone(conns), now}
		out, p.sent = b.appendCommands(out), append(p.sent, b)
	}
	p.waiting, p.inFlight = slices.Delete(p.waiting, 0, room), p.inFlight+room
	p.watchdog.arm(now)
	return out
}

func (p *pipeline) readLoop() error {
	r := bufio.NewReaderSize(p.conn, 64<<10)
	for {
		if _, err := r.Peek(1); err != nil {
			return err
		}
		b, due := p.oldest()
		if !due {
			return errUnmatchedReply
		}
		if err := b.readReplies(r); err != nil {
			return err
		}
		p.mu.Lock()
		p.sent, p.inFlight = slices.Delete(p.sent, 0, 1), p.inFlight-len(b.conns)
		if len(p.waiting) > 0 && p.err == nil {
			p.wakeWriter()
		}
		p.mu.Unlock()
		b.finish(nil)
	}
}

// oldest is the batch whose replies are next.
func (p *pipeline) oldest() (b batch, due bool) {
	p.mu.Lock()
	defer p.mu.Unlock()
	if len(p.sent) == 0 {
		return batch{}, false
	}
	return p.sent[0], true
}

func (p *pipeline) oldestSent() (time.Time, bool) {
	b, due := p.oldest()
	return b.sentAt, due
}
