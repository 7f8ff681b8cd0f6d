package module

import (
	"context"
	"net/http"
	"runtime/debug"
	"sync"
	"time"

	"github.com/cupo-ratelimit/cupo/extauthz"
	"github.com/cupo-ratelimit/cupo/extauthz/check"
)

// metadataNamespace is ext_authz's, so that one access log format serves both ways in.
const metadataNamespace = "envoy.filters.http.ext_authz"

// A Stream is the module's side of one request and its response. Envoy calls its
// exported methods, all on one worker thread.
type Stream struct {
	filter   *Filter
	worker   *Worker
	exchange Exchange

	// Only the worker thread uses these.
	state  state
	cancel context.CancelFunc // of ctx
	// closed is set under the worker's lock.
	closed bool

	// The decision has its own goroutine while the state is held, and after that too if
	// the client leaves or the deadline passes. So these are reused only if it is settled.
	*decision
	settled bool
	ctx     deadlineContext

	// schedulerMu keeps Envoy from destroying the stream while another thread schedules on it.
	schedulerMu sync.Mutex
	scheduler   Scheduler
}

type state uint8

const (
	unread  state = iota // the request's headers have not come
	held                 // it waits for its decision
	allowed              // it has gone on, and its response is to get the reply's headers
	ended                // nothing is left to do for it
)

// RequestHeaders starts the decision. Envoy must then hold the request, with its
// body, until it is told to continue or to respond.
func (s *Stream) RequestHeaders() {
	defer s.recoverAs500()
	s.decision = s.worker.newDecision()
	readRequest(&s.request, s.exchange)
	s.state, s.scheduler = held, s.exchange.NewScheduler()
	s.worker.hold(s)
}

// Scheduled is called after the stream's [Scheduler] was used.
func (s *Stream) Scheduled() { s.worker.takeTurn() }

// ResponseHeaders puts the limits' headers on the response to an allowed request.
func (s *Stream) ResponseHeaders() {
	defer s.recoverAs500()
	if s.state == allowed {
		for name, value := range s.reply.Client.All {
			s.exchange.SetResponseHeader(name, value)
		}
	}
	// A held request gets a response too, if one of Envoy's own timeouts ends it.
	s.end()
}

// Close is the last call for a stream, however it ended.
func (s *Stream) Close() {
	s.end()
	if s.scheduler != nil {
		s.schedulerMu.Lock()
		s.scheduler.Delete()
		s.scheduler = nil
		s.schedulerMu.Unlock()
		s.worker.forget(s)
	}
}

// end gives up on a decision in progress, and lets go of one that is settled.
func (s *Stream) end() {
	switch {
	case s.state == held && s.cancel != nil:
		s.cancel()
	case s.state == held: // its decision will never start
		s.filter.checker.Refused(extauthz.Expired)
	case s.state == allowed:
		s.release()
	}
	s.state = ended
}

func (s *Stream) release() {
	if s.settled {
		s.worker.recycle(s.decision)
		s.decision, s.settled = nil, false
	}
}

// schedule may be called on any thread.
func (s *Stream) schedule() {
	s.schedulerMu.Lock()
	defer s.schedulerMu.Unlock()
	if s.scheduler != nil {
		s.scheduler.Schedule()
	}
}

// start hands the request to a goroutine. The worker gets an answer from that, or
// else from the timer: a decision can outlast its context, as a write to memcached
// is never cut short.
func (s *Stream) start(now time.Time) {
	defer s.recoverAs500()
	if s.state != held {
		return
	}
	if !s.filter.admit() {
		s.settled = true
		s.apply(refusal(&s.request, extauthz.Overloaded))
		return
	}
	s.ctx.Context, s.cancel = context.WithCancel(context.Background())
	s.ctx.deadline = now.Add(s.filter.timeout)
	d := s.decision
	d.stream = s
	if d.overdue == nil {
		d.overdue = time.AfterFunc(s.filter.timeout, d.expire)
	} else {
		d.overdue.Reset(s.filter.timeout)
	}
	run(d)
}

// answered is the end of the wait. inTime says that the decision's goroutine is done.
func (s *Stream) answered(inTime bool) {
	defer s.recoverAs500()
	s.settled = inTime
	switch {
	case s.state != held:
		s.release()
	case inTime:
		s.apply(&s.reply)
	default:
		s.cancel()
		s.apply(refusal(&s.request, extauthz.Expired))
	}
}

// apply carries out a reply.
func (s *Stream) apply(r *check.Reply) {
	if r.Metadata.Len() > 0 {
		s.exchange.SetMetadata(metadataNamespace, &r.Metadata)
	}
	if r.Status != http.StatusOK {
		s.state = ended
		s.exchange.Respond(r.Status, &r.Client, r.Body)
		s.release()
		return
	}
	for name, value := range r.Upstream.All {
		s.exchange.SetRequestHeader(name, value)
	}
	for _, name := range r.Remove {
		if hasHeader(&s.request, name) { // asking Envoy costs more
			s.exchange.RemoveRequestHeader(name)
		}
	}
	s.state = allowed
	s.exchange.Continue()
}

// recoverAs500 keeps a bug of the module's from ending Envoy.
func (s *Stream) recoverAs500() {
	cause := recover()
	if cause == nil {
		return
	}
	go s.filter.log.Error("panic while handling a request", "panic", cause, "stack", string(debug.Stack()))
	s.filter.checker.Refused(extauthz.Internal)
	unanswered := s.state == unread || s.state == held
	if s.end(); unanswered {
		r := refusal(new(check.Request), extauthz.Internal)
		s.exchange.Respond(r.Status, &r.Client, r.Body)
	}
}
