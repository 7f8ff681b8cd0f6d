package module

import (
	"context"
	"sync/atomic"
	"time"

	"github.com/cupo-ratelimit/cupo/extauthz/check"
)

// A decision is a request on its way through the replica. Decisions are reused,
// for their buffers and their timer.
type decision struct {
	stream  *Stream
	overdue *time.Timer
	request check.Request
	reply   check.Reply
}

// A deadlineContext names a deadline, and leaves it to the decision's own timer to enforce.
type deadlineContext struct {
	context.Context
	deadline time.Time
}

func (c *deadlineContext) Deadline() (time.Time, bool) { return c.deadline, true }

// decide answers the worker, unless expire has done so.
func (d *decision) decide() {
	s := d.stream
	s.filter.check(&s.ctx, &d.request, &d.reply)
	if d.overdue.Stop() {
		s.worker.deliver(answer{s, true})
	}
}

func (d *decision) expire() { d.stream.worker.deliver(answer{d.stream, false}) }

// idle reaches the goroutines that are waiting for another decision. One that
// has made a decision has a stack large enough for the next.
var idle = make(chan *decision)

// run makes a decision on another goroutine.
func run(d *decision) {
	select {
	case idle <- d:
	default:
		go decideUntilSpare(d)
	}
}

// maxIdle bounds the goroutines that a burst leaves behind.
const maxIdle = 256

var idleCount atomic.Int32

func decideUntilSpare(d *decision) {
	for {
		d.decide()
		if idleCount.Add(1) > maxIdle {
			idleCount.Add(-1)
			return
		}
		d = <-idle
		idleCount.Add(-1)
	}
}
