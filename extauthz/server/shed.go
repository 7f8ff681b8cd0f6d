package server

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"github.com/cupo-ratelimit/cupo/extauthz/observe"
)

var errSwamped = status.Error(codes.Unavailable, "overloaded")

// turnAway fails a call as its headers are read, when the server is swamped.
//
// A denial takes a goroutine and four frames, about half of what a decision
// costs, so at twice the capacity denials alone can use all of the CPU. An error
// is far cheaper, and Envoy does with it what it would have done at its timeout.
func (s *Server) turnAway(ctx context.Context, call *tap.Info) (context.Context, error) {
	if !s.queue.swamped.Load() || call.FullMethodName != "/"+serviceName+"/Check" || !s.queue.turnsAway(time.Now()) {
		return ctx, nil
	}
	s.warnOfShedding()
	s.observe(observe.Decision{Outcome: observe.Error, Cause: observe.Overloaded})
	return ctx, errSwamped
}

func (s *Server) warnOfShedding() {
	s.warnings.Do(func() { s.log.Warn("overloaded: shedding requests; add replicas or CPU") })
}
