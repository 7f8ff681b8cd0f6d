package extauthz_test

import (
	"fmt"
	"strings"
	"testing"
	"time"

	core "github.com/envoyproxy/go-control-plane/envoy/config/core/v3"
	auth "github.com/envoyproxy/go-control-plane/envoy/service/auth/v3"
	"google.golang.org/grpc/mem"
	"google.golang.org/protobuf/proto"

	"github.com/cupo-ratelimit/cupo/extauthz"
	"github.com/cupo-ratelimit/cupo/extauthz/check"
	"github.com/cupo-ratelimit/cupo/extauthz/grpcserver/wire"
	"github.com/cupo-ratelimit/cupo/extauthz/metrics"
	"github.com/cupo-ratelimit/cupo/extauthz/reply"
)

// message is a CheckRequest as the shipped envoy.yaml has Envoy send it.
func message(id string) []byte {
	const path = "/v1/orders"
	headers := &core.HeaderMap{}
	for _, h := range [][2]string{
		{":authority", "api.example.com"}, {":path", path}, {":method", "GET"}, {":scheme", "http"}, {"user-agent", "curl/8.5.0"},
		{"x-forwarded-for", "192.0.2.7"}, {"x-request-id", "8e3c1f0a-52f1-4d0b-9a55-0f3f4c2f7a11"}, {"x-api-key", "secret-" + id},
	} {
		headers.Headers = append(headers.Headers, &core.HeaderValue{Key: h[0], RawValue: []byte(h[1])})
	}
	encoded, _ := proto.Marshal(&auth.CheckRequest{Attributes: &auth.AttributeContext{
		Source: &auth.AttributeContext_Peer{Address: &core.Address{
			Address: &core.Address_SocketAddress{SocketAddress: &core.SocketAddress{Address: "192.0.2.7"}},
		}},
		Request: &auth.AttributeContext_Request{Http: &auth.AttributeContext_HttpRequest{
			Method: "GET", Host: "api.example.com", Path: path, HeaderMap: headers,
		}},
		ContextExtensions: map[string]string{"policy": "tiered"},
	}})
	return encoded
}

// BenchmarkDecision is all that cupo adds to grpc-go, from the bytes of a request
// to those of its reply and its metrics, under tiered on the in-process store.
func BenchmarkDecision(b *testing.B) {
	const keys = 100_000
	var file strings.Builder
	file.WriteString("keys:\n" + entry("hot", "limits: {tiered.key: 1000000000, tiered.account: 1000000000}") + entry("runaway", ""))
	var spread []string
	for i := range keys {
		spread = append(spread, fmt.Sprint("key-", i*7919%keys)) // in no helpful order
		file.WriteString(entry(fmt.Sprint("key-", i), fmt.Sprint("account: account-", i/5)))
	}
	f := start(b, nil, "", file.String())

	for _, workload := range []struct {
		name string
		ids  []string
		last extauthz.Outcome
	}{
		{"spread", spread, extauthz.Allowed},
		{"hot", []string{"hot"}, extauthz.Allowed},
		{"runaway", []string{"runaway"}, extauthz.Limited},
		{"unknown", []string{"made-up"}, extauthz.Unauthorized},
	} {
		b.Run(workload.name, func(b *testing.B) {
			var messages []mem.BufferSlice
			for _, id := range workload.ids {
				messages = append(messages, mem.BufferSlice{mem.SliceBuffer(message(id))})
			}
			var (
				codec    wire.Codec
				request  wire.Request
				response check.Reply
				decision extauthz.Decision
				recorder = metrics.New()
			)
			b.ReportAllocs()
			for i := 0; b.Loop(); i++ {
				now := time.Now()
				_ = codec.Unmarshal(messages[i%len(messages)], &request)
				f.Decide(b.Context(), &request.Request, &decision)
				reply.Render(&response, &request.Request, &decision)
				recorder.Record(decision.Summary(), time.Since(now))
				out, _ := codec.Marshal(&response)
				out.Free()
			}
			if b.N > 300 && decision.Outcome != workload.last {
				b.Fatalf("measured the wrong path: the last request was %s", decision.Outcome)
			}
		})
	}
}
