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

// shortTimeout bounds what turnAway leaves behind: grpc-go keeps the context of
// such a call until its deadline.
const shortTimeout = 5 * time.Second

// turnAway fails a call as its headers are read, when the server is swamped.
//
// A denial takes a goroutine and four frames, about half of what a decision
// costs, so at twice the capacity denials alone can use all of the CPU. An error
// is far cheaper, and Envoy does with it what it would have done at its timeout.
func (s *Server) turnAway(ctx context.Context, call *tap.Info) (context.Context, error) {
	if !s.queue.swamped.Load() || call.FullMethodName != "/"+serviceName+"/Check" {
		return ctx, nil
	}
	now := time.Now()
	if deadline, ok := ctx.Deadline(); !ok || deadline.Sub(now) > shortTimeout || !s.queue.turnsAway(now) {
		return ctx, nil
	}
	s.warnOfShedding()
	s.observe(observe.Decision{Outcome: observe.Error, Cause: observe.Overloaded})
	return ctx, errSwamped
}

func (s *Server) warnOfShedding() {
	s.warnings.Do(func() { s.log.Warn("overloaded: shedding requests; add replicas or CPU") })
}
