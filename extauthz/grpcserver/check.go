package grpcserver

import (
	"sync"

	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"

	"github.com/cupo-ratelimit/cupo/extauthz"
	"github.com/cupo-ratelimit/cupo/extauthz/check"
	"github.com/cupo-ratelimit/cupo/extauthz/grpcserver/wire"
	"github.com/cupo-ratelimit/cupo/extauthz/reply"
)

type call struct {
	request wire.Request
	reply   check.Reply
}

var calls = sync.Pool{New: func() any { return new(call) }}

// check handles one call. Its own failures go out as denials, since Envoy takes
// a gRPC error for an outage, and may be set to allow the request.
func (s *Server) check(_ any, stream grpc.ServerStream) error {
	c := calls.Get().(*call)
	summary, err := s.answer(stream, c)
	s.tracer.Describe(stream.Context(), summary)
	if err == nil {
		err = stream.SendMsg(&c.reply)
	}
	c.request.Reset()
	calls.Put(c)
	return err
}

// answer fills in c.reply. Its error is that of reading the call.
func (s *Server) answer(stream grpc.ServerStream, c *call) (extauthz.Summary, error) {
	defer s.inProgress.Add(-1)
	if s.inProgress.Add(1) > maxInProgress || stream.Context().Value(denied{}) != nil {
		return s.refuse(c, extauthz.Overloaded), nil
	}
	err := stream.RecvMsg(&c.request)
	switch code := status.Code(err); {
	case code == codes.Canceled, code == codes.DeadlineExceeded, err == nil && stream.Context().Err() != nil:
		return s.refuse(c, extauthz.Expired), err
	case err != nil:
		s.log.Warn("a call could not be read", "error", err)
		return s.refuse(c, extauthz.Invalid), err
	case c.request.Err != nil:
		s.log.Warn("refused a call that is not a check of an HTTP request", "error", c.request.Err)
		return s.refuse(c, extauthz.Invalid), nil
	}
	return s.checker.Check(stream.Context(), &c.request.Request, &c.reply), nil
}

// refuse answers a call that never reaches the decision.
func (s *Server) refuse(c *call, outcome extauthz.Outcome) extauthz.Summary {
	reply.Render(&c.reply, &c.request.Request, &extauthz.Decision{Outcome: outcome})
	s.recordRefusal(outcome)
	return extauthz.Summary{Outcome: outcome}
}

func (s *Server) recordRefusal(outcome extauthz.Outcome) {
	if outcome == extauthz.Overloaded {
		s.warnings.Do(func() { s.log.Warn("overloaded: shedding requests; add replicas or CPU") })
	}
	s.checker.Refused(outcome)
}
