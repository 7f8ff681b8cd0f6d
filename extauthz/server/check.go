package server

import (
	"context"
	"runtime/debug"
	"sync"
	"time"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cupo-ratelimit/cupo/extauthz/observe"
	"github.com/cupo-ratelimit/cupo/extauthz/reply"
	"github.com/cupo-ratelimit/cupo/extauthz/wire"
)

type call struct {
	request  wire.Request
	response wire.Response
}

var calls = sync.Pool{New: func() any { return new(call) }}

// check handles one call. Its own faults go out as denials, since Envoy takes a
// gRPC error for an outage, and may be set to allow the request.
func (s *Server) check(_ any, stream grpc.ServerStream) error {
	arrived := time.Now()
	c := calls.Get().(*call)
	var decision observe.Decision
	var err error
	if s.inProgress.Add(1) <= maxInProgress && stream.Context().Value(denied{}) == nil {
		decision, err = s.answer(stream, c, arrived)
		decision.Took = time.Since(arrived)
	} else {
		s.warnOfShedding()
		decision = c.fail(reply.Unavailable, observe.Overloaded)
	}
	s.inProgress.Add(-1)

	s.observe(decision)
	s.tracer.Describe(stream.Context(), &decision)
	if err == nil {
		err = stream.SendMsg(&c.response)
	}
	c.request.Reset()
	c.response.Reset()
	calls.Put(c)
	return err
}

// answer fills in c.response, unless the call has failed already.
func (s *Server) answer(stream grpc.ServerStream, c *call, now time.Time) (observe.Decision, error) {
	err := stream.RecvMsg(&c.request)
	switch code := status.Code(err); {
	case code == codes.Canceled, code == codes.DeadlineExceeded, err == nil && stream.Context().Err() != nil:
		return c.fail(reply.Unavailable, observe.Expired), err
	case err != nil:
		s.log.Warn("a call could not be read", "error", err)
		return observe.Decision{Outcome: observe.Invalid}, err
	}
	return s.decideSafely(stream.Context(), c, now), nil
}

func (s *Server) decideSafely(ctx context.Context, c *call, now time.Time) (decision observe.Decision) {
	defer func() {
		if fault := recover(); fault != nil {
			s.log.Error("panic while deciding a request", "panic", fault, "stack", string(debug.Stack()))
			decision = c.fail(reply.Failed, observe.Internal)
		}
	}()
	return s.decide(ctx, now, &c.request, &c.response)
}

func (c *call) fail(verdict reply.Verdict, cause observe.Cause) observe.Decision {
	decision := new(reply.Case).Write(&c.response, &c.request, verdict)
	decision.Cause = cause
	return decision
}

func (s *Server) observe(decision observe.Decision) {
	if s.observer != nil {
		s.observer.Decided(decision)
	}
}
