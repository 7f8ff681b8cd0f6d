//go:build !short

package e2e

import (
	"context"
	"net"
	"net/http"
	"slices"
	"testing"
	"time"

	authv3 "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/grpc"
	"google.golang.org/grpc/codes"
	"google.golang.org/grpc/credentials/insecure"
	"google.golang.org/grpc/health"
	"google.golang.org/grpc/health/grpc_health_v1"
	"google.golang.org/grpc/metadata"
	"google.golang.org/grpc/status"
	"google.golang.org/protobuf/types/known/emptypb"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
	"github.com/cupo-ratelimit/cupo/examples/internal/stacktest"
)

func dial(t *testing.T, addr string, options ...grpc.DialOption) *grpc.ClientConn {
	t.Helper()
	conn, err := grpc.NewClient(addr, append(options, grpc.WithTransportCredentials(insecure.NewCredentials()))...)
	testkit.Must(t, err)
	t.Cleanup(func() { conn.Close() })
	return conn
}

func TestAGRPCCallerGetsResourceExhaustedAndOthersNoGRPCStatus(t *testing.T) {
	t.Parallel()
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	api := grpc.NewServer()
	grpc_health_v1.RegisterHealthServer(api, health.NewServer())
	go api.Serve(listener) //nolint:errcheck // it ends with Stop
	defer api.Stop()
	s := ownStack(t, stack.Options{Config: hourlyWith("1"), Keys: stack.KeysYAML(keyOnItsOwn), Envoy: envoytest.Options{
		Upstream: listener.Addr().String(),
		Edits: []envoytest.Edit{envoytest.Set(envoytest.Clusters+"/upstream/typed_extension_protocol_options", `
envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
  "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
  explicit_http_config: {http2_protocol_options: {}}`)},
	}})

	client := grpc_health_v1.NewHealthClient(dial(t, s.Envoy.Addr))
	for _, call := range []struct {
		secret string
		want   codes.Code
		limit  []string
	}{
		{"wrong", codes.Unauthenticated, nil},
		{keyOnItsOwn.Secret, codes.OK, []string{"1"}},
		{keyOnItsOwn.Secret, codes.ResourceExhausted, []string{"1"}},
	} {
		var header, trailer metadata.MD
		ctx := metadata.AppendToOutgoingContext(t.Context(), "authorization", "Bearer "+call.secret)
		_, err := client.Check(ctx, &grpc_health_v1.HealthCheckRequest{}, grpc.Header(&header), grpc.Trailer(&trailer))
		if got := metadata.Join(header, trailer); status.Code(err) != call.want || !slices.Equal(got["ratelimit-limit"], call.limit) {
			t.Errorf("got %v with %v, want %s", err, got, call.want)
		}
	}
	as(t, s, keyOnItsOwn).get("/").want(429, "Grpc-Status:")

	// A client that would retry at once is told to wait, for longer than it has.
	retrying := grpc_health_v1.NewHealthClient(dial(t, s.Envoy.Addr, grpc.WithDefaultServiceConfig(`{"methodConfig": [{"name": [{}], "retryPolicy":
		{"maxAttempts": 4, "initialBackoff": "0.001s", "maxBackoff": "0.001s", "backoffMultiplier": 1, "retryableStatusCodes": ["RESOURCE_EXHAUSTED"]}}]}`)))
	before := stacktest.Metric(t, s, decisions, `outcome="limited"`)
	ctx, cancel := context.WithTimeout(metadata.AppendToOutgoingContext(t.Context(), "x-api-key", keyOnItsOwn.Secret), 2*time.Second)
	defer cancel()
	_, err = retrying.Check(ctx, &grpc_health_v1.HealthCheckRequest{})
	if tries := stacktest.Metric(t, s, decisions, `outcome="limited"`) - before; status.Code(err) != codes.DeadlineExceeded || tries != 1 {
		t.Errorf("got %v after %v tries", err, tries)
	}
}

func TestAMalformedOrEmptyCheckRequestIsRefusedAndTheServerCarriesOnOverGRPC(t *testing.T) {
	t.Parallel()
	s := shipped(t)
	conn := dial(t, s.Replicas[0].Addr)
	for name, wire := range map[string]string{
		"empty":               "",
		"with no HTTP in it":  "\x0a\x02\x22\x00",
		"cut short":           "\x0a\x7f\x22",
		"an endless number":   "\x0a\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff\xff",
		"a wrong wire type":   "\x08\x01",
		"not protobuf at all": "GET / HTTP/1.1\r\n\r\n",
	} {
		// A message's unknown fields are sent as they are.
		request, response := &emptypb.Empty{}, &authv3.CheckResponse{}
		request.ProtoReflect().SetUnknown([]byte(wire))
		err := conn.Invoke(t.Context(), authv3.Authorization_Check_FullMethodName, request, response)
		if status.Code(err) == codes.Unavailable || err == nil && codes.Code(response.GetStatus().GetCode()) == codes.OK {
			t.Errorf("%s: got %v, %v", name, response, err)
		}
	}
	as(t, s, freshKey()).spend(6, http.MethodGet, "/")
	if !s.Replicas[0].Running() {
		t.Fatalf("the replica has ended:\n%s", s.Replicas[0].Log())
	}
}
