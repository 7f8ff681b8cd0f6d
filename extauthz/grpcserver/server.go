// Package grpcserver is the gRPC server that Envoy calls: its tuning, health,
// drain and load shedding. What to answer is up to a [Checker].
package grpcserver

import (
	"cmp"
	"context"
	"crypto/tls"
	"log/slog"
	"net"
	"sync/atomic"
	"time"

	"golang.org/x/time/rate"
	"google.golang.org/grpc"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/keepalive"

	"github.com/cupo-ratelimit/cupo/extauthz"
	"github.com/cupo-ratelimit/cupo/extauthz/check"
	"github.com/cupo-ratelimit/cupo/extauthz/grpcserver/wire"
	"github.com/cupo-ratelimit/cupo/extauthz/internal/address"
	"github.com/cupo-ratelimit/cupo/extauthz/tracing"
)

// A Checker is what a [Server] serves: in cupo, a replica.
type Checker interface {
	// Check replaces out with the reply to req. It must keep neither.
	Check(ctx context.Context, req *check.Request, out *check.Reply) extauthz.Summary
	// Refused is told of each call that the Server turned away without a Check.
	Refused(extauthz.Outcome)
}

// An Address is where to listen: HOST:PORT or unix:PATH.
type Address string

// Check says what is wrong with the address, without opening it.
func (a Address) Check() error { return address.Check(string(a)) }

// Listen opens the address.
func (a Address) Listen() (net.Listener, error) { return address.Listen(string(a)) }

// Options configure a [Server]. Each may be left out.
type Options struct {
	// TLS is asked for each connection, so that certificates can change.
	TLS    func() *tls.Config
	Tracer *tracing.Tracer
	Log    *slog.Logger
}

// A Server serves Envoy's Authorization service and gRPC health.
type Server struct {
	checker Checker
	tracer  *tracing.Tracer
	log     *slog.Logger

	grpc       *grpc.Server
	health     *health.Server
	inProgress atomic.Int64
	shedder    shedder
	warnings   rate.Sometimes
}

const (
	serviceName = "envoy.service.auth.v3.Authorization"
	// maxMessage is far above the 60 KB of headers that Envoy accepts by default.
	maxMessage = 1 << 20
	// maxInProgress bounds memory, whatever the requests are waiting for.
	maxInProgress = 10_000
	// workers keep their stacks, where a new goroutine would grow its own each time.
	// They take turns, so more of them means colder stacks; calls beyond them get goroutines.
	workers = 128
)

// New returns a Server that reports itself healthy until it is drained. Health
// says nothing of memcached: Envoy would eject every replica at once.
func New(checker Checker, o Options) *Server {
	s := &Server{checker: checker, tracer: o.Tracer, log: cmp.Or(o.Log, slog.Default()), health: health.NewServer()}
	s.warnings.Interval = 10 * time.Second
	options := []grpc.ServerOption{
		grpc.ForceServerCodecV2(wire.Codec{}),
		grpc.NumStreamWorkers(workers),
		// With a small window, a burst would wait for several turns of a busy Envoy's event loop.
		grpc.StaticConnWindowSize(maxBacklog),
		grpc.StaticStreamWindowSize(128 << 10),
		grpc.MaxRecvMsgSize(maxMessage),
		grpc.MaxHeaderListSize(64 << 10),
		grpc.ConnectionTimeout(10 * time.Second),
		// By default grpc-go hangs up on a peer that pings more often than every
		// five minutes, or while idle. Envoy's interval can be as short as this.
		grpc.KeepaliveEnforcementPolicy(keepalive.EnforcementPolicy{MinTime: time.Millisecond, PermitWithoutStream: true}),
		// This finds the connections of an Envoy whose host has gone.
		grpc.KeepaliveParams(keepalive.ServerParameters{Time: time.Minute, Timeout: 20 * time.Second}),
		grpc.InTapHandle(s.screen),
		grpc.Creds(handshaker{insecure.NewCredentials(), o.TLS, s.log}),
		o.Tracer.ServerOption(),
	}
	s.grpc = grpc.NewServer(options...)
	// Check is unary on the wire. As a stream, its handler runs before the message
	// is read and after the reply is encoded, so it can shed and can reuse both.
	s.grpc.RegisterService(&grpc.ServiceDesc{
		ServiceName: serviceName,
		Streams:     []grpc.StreamDesc{{StreamName: "Check", Handler: s.check}},
	}, nil)
	s.health.SetServingStatus(serviceName, grpc_health_v1.HealthCheckResponse_SERVING)
	grpc_health_v1.RegisterHealthServer(s.grpc, s.health)
	return s
}

// Serve answers on listener. It returns nil after [Server.Drain].
func (s *Server) Serve(listener net.Listener) error { return s.grpc.Serve(listener) }

// finishWithin bounds the wait for calls in flight, as a health watch never ends.
const finishWithin = 5 * time.Second

// Drain stops the Server without failing a request. It fails health checks and
// goes on serving for as long as Envoy needs to notice, or until ctx ends. Then
// it takes no new calls, and finishes those in flight.
func (s *Server) Drain(ctx context.Context, notice time.Duration) {
	s.health.Shutdown()
	select {
	case <-time.After(notice):
	case <-ctx.Done():
	}
	defer time.AfterFunc(finishWithin, s.grpc.Stop).Stop()
	s.grpc.GracefulStop()
}
