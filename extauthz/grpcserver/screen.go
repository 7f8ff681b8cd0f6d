package grpcserver

import (
	"context"
	"time"

	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/peer"
	"google.golang.org/grpc/status"
	"google.golang.org/grpc/tap"

	"github.com/cupo-ratelimit/cupo/extauthz"
)

const (
	// assumedTimeout stands in for the timeout of a caller that states none.
	assumedTimeout = time.Second
	// A call that has waited for less than negligibleWait is served without more ado.
	negligibleWait = 5 * time.Millisecond
)

var (
	errOverloaded = status.Error(codes.Unavailable, "overloaded")
	errTooLate    = status.Error(codes.DeadlineExceeded, "the call expired before it was read")
)

// denied is a context key, set on the calls that [Server.check] is to shed.
type denied struct{}

// screen applies the shedder to a call as its headers are read, before it has
// cost a goroutine. Health probes always pass.
func (s *Server) screen(ctx context.Context, call *tap.Info) (context.Context, error) {
	caller, _ := peer.FromContext(ctx)
	conn := caller.AuthInfo.(*backlogConn)
	if conn.waited < negligibleWait || call.FullMethodName != "/"+serviceName+"/Check" {
		return ctx, nil
	}
	now, timeout := time.Now(), assumedTimeout
	if deadline, ok := ctx.Deadline(); ok {
		timeout = deadline.Sub(now) // grpc-go has only just started this clock
	}
	switch s.shedder.admit(now, conn.waited, timeout, conn.full()) {
	case deny:
		return context.WithValue(ctx, denied{}, true), nil
	case fail:
		s.recordRefusal(extauthz.Overloaded)
		return ctx, errOverloaded
	case drop:
		s.recordRefusal(extauthz.Expired)
		return ctx, errTooLate
	}
	return ctx, nil
}
