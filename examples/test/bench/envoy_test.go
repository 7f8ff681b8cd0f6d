//go:build !short

package main

import (
	"net"
	"slices"
	"testing"
	"time"

	corev3 "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	rlsv3 "github.com/envoyproxy/go-control-plane/envoy/service/ratelimit/v3"
	"github.com/google/go-cmp/cmp"
	"google.golang.org/grpc"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/protobuf/proto"
	"google.golang.org/protobuf/testing/protocmp"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/driver"
)

// A receivedCall is a gRPC call as a limiter gets it.
type receivedCall struct {
	Message proto.Message
	Headers []string
}

// startRecorder starts a limiter that admits everything, and tells what it was asked.
func startRecorder(t *testing.T, request, reply proto.Message) (addr string, seen chan receivedCall) {
	t.Helper()
	seen = make(chan receivedCall, 100)
	server := grpc.NewServer(grpc.UnknownServiceHandler(func(_ any, call grpc.ServerStream) error {
		s := receivedCall{Message: proto.Clone(request)}
		headers, _ := metadata.FromIncomingContext(call.Context())
		for name := range headers {
			s.Headers = append(s.Headers, name)
		}
		slices.Sort(s.Headers)
		if err := call.RecvMsg(s.Message); err != nil {
			return err
		}
		seen <- s
		return call.SendMsg(reply)
	}))
	grpc_health_v1.RegisterHealthServer(server, health.NewServer())
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	go func() { _ = server.Serve(listener) }()
	t.Cleanup(server.Stop)
	return listener.Addr().String(), seen
}

func TestTheDriverAsksEachCandidateWhatARealEnvoyAsks(t *testing.T) {
	checkOverHTTP := cupo
	checkOverHTTP.encode = func(r driver.Request) []byte { return withAccount(r).Check() }
	alike := cmp.Options{
		protocmp.Transform(),
		protocmp.IgnoreFields(&corev3.SocketAddress{}, "port_value"),
		protocmp.IgnoreFields(&authv3.AttributeContext_Request{}, "time"),
		protocmp.IgnoreFields(&authv3.AttributeContext_HttpRequest{}, "id"),
		// Envoy makes up a request id, and gives the host's own address for a loopback client.
		protocmp.FilterMessage(&corev3.HeaderValue{}, cmp.Transformer("", func(h protocmp.Message) string {
			header := h.Unwrap().(*corev3.HeaderValue)
			if slices.Contains([]string{"x-request-id", "x-forwarded-for"}, header.GetKey()) {
				return header.GetKey()
			}
			return header.GetKey() + ": " + string(header.GetRawValue()) + header.GetValue()
		})),
	}
	for _, c := range []struct {
		candidate
		request, reply proto.Message
	}{
		{checkOverHTTP, &authv3.CheckRequest{}, &authv3.CheckResponse{}},
		{peers("")[0], &rlsv3.RateLimitRequest{}, &rlsv3.RateLimitResponse{OverallCode: rlsv3.RateLimitResponse_OK}},
	} {
		t.Run(c.name, func(t *testing.T) {
			addr, seen := startRecorder(t, c.request, c.reply)
			turn := &turn{
				candidate: c.candidate, traffic: newTraffic(envoyCase.resolved(100)),
				env: &environment{timeout: time.Minute, dir: t.TempDir(), addrs: []string{addr}},
			}
			defer turn.env.close()
			if _, err := turn.startEnvoy(1); err != nil {
				t.Fatal(err)
			}
			// Both ways, four reads and a write.
			var calls [2][]receivedCall
			for i, send := range []sender{turn.viaEnvoy, turn.direct} {
				turn.replies = newReplyTally()
				result, err := send(t.Context(), driver.Load{Conns: 1, Streams: 1, Count: writeEvery, Duration: time.Minute})
				if err != nil || result.Statuses[200] != writeEvery {
					t.Fatal(err, result.Tally)
				}
				for len(seen) > 0 {
					calls[i] = append(calls[i], <-seen)
				}
			}
			if diff := cmp.Diff(calls[0], calls[1], alike); diff != "" {
				t.Errorf("-Envoy +driver:\n%s", diff)
			}
		})
	}
}
