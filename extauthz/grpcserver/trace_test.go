//go:build !short

package grpcserver

import (
	"context"
	"encoding/hex"
	"fmt"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"testing"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/extauthz/tracing"
)

type spanCollector struct {
	collector.UnimplementedTraceServiceServer
	mu    sync.Mutex
	spans map[string][]*otlp.Span // by service
}

func (c *spanCollector) Export(_ context.Context, r *collector.ExportTraceServiceRequest) (*collector.ExportTraceServiceResponse, error) {
	c.mu.Lock()
	defer c.mu.Unlock()
	for _, resource := range r.GetResourceSpans() {
		for _, attribute := range resource.GetResource().GetAttributes() {
			if service := attribute.GetValue().GetStringValue(); attribute.GetKey() == "service.name" {
				for _, scope := range resource.GetScopeSpans() {
					c.spans[service] = append(c.spans[service], scope.GetSpans()...)
				}
			}
		}
	}
	return &collector.ExportTraceServiceResponse{}, nil
}

func (c *spanCollector) of(service string) []*otlp.Span {
	c.mu.Lock()
	defer c.mu.Unlock()
	return slices.Clone(c.spans[service])
}

func TestASpanJoinsEnvoysTraceAndHoldsNoSecret(t *testing.T) {
	spans := &spanCollector{spans: map[string][]*otlp.Span{}}
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	testkit.Must(t, err)
	receiver := grpc.NewServer()
	collector.RegisterTraceServiceServer(receiver, spans)
	go receiver.Serve(listener) //nolint:errcheck // no span would arrive
	t.Cleanup(receiver.Stop)

	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://"+listener.Addr().String())
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "50")
	tracer, err := tracing.FromEnvironment(t.Context(), "v1", slog.New(slog.DiscardHandler))
	testkit.Must(t, err)
	e := start(t, Options{Tracer: tracer}, func(context.Context, string) {}).behindEnvoy(t,
		envoytest.InsertBefore(envoytest.Clusters+"/cupo", `
name: collector
load_assignment: {cluster_name: collector, endpoints: [{lb_endpoints: []}]}
typed_extension_protocol_options:
  envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
    "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
    explicit_http_config: {http2_protocol_options: {}}`),
		envoytest.SetEndpoints("collector", listener.Addr().String()),
		envoytest.Set("layered_runtime", "layers: [{name: static, static_layer: {tracing.opentelemetry.min_flush_spans: 1}}]"),
		envoytest.Set(envoytest.Manager+"/tracing", `
provider:
  name: envoy.tracers.opentelemetry
  typed_config:
    "@type": type.googleapis.com/envoy.config.trace.v3.OpenTelemetryConfig
    service_name: envoy
    grpc_service: {envoy_grpc: {cluster_name: collector}}`))

	const trace, unsampled = "0af7651916cd43dd8448eb211c80319c", "1af7651916cd43dd8448eb211c80319c"
	ping(t, http.DefaultClient, e, http.Header{"Traceparent": {"00-" + unsampled + "-b7ad6b7169203331-00"}})
	ping(t, http.DefaultClient, e, http.Header{"Traceparent": {"00-" + trace + "-b7ad6b7169203331-01"}, "X-Api-Key": {"s3cret"}})
	testkit.Eventually(t, "Envoy has sent its spans", func() bool { return len(spans.of("envoy")) >= 2 })
	testkit.Eventually(t, "cupo has sent its span", func() bool { return len(spans.of("cupo")) > 0 })
	tracer.Close()

	ours := spans.of("cupo")
	if len(ours) != 1 || hex.EncodeToString(ours[0].GetTraceId()) != trace {
		t.Fatalf("want one span, in the sampled trace and of no health check; got %v", ours)
	}
	isParent := func(span *otlp.Span) bool { return slices.Equal(span.GetSpanId(), ours[0].GetParentSpanId()) }
	if !slices.ContainsFunc(spans.of("envoy"), isParent) {
		t.Errorf("the parent of %v is not among %v", ours[0], spans.of("envoy"))
	}
	var attributes []string
	for _, a := range ours[0].GetAttributes() {
		attributes = append(attributes, a.GetKey()+"="+a.GetValue().GetStringValue())
	}
	for _, want := range []string{"cupo.verdict=allowed", "cupo.policy=api", "cupo.key=acme-prod"} {
		if !slices.Contains(attributes, want) {
			t.Errorf("no %s among %q", want, attributes)
		}
	}
	if text := fmt.Sprint(ours[0]); strings.Contains(text, "s3cret") || strings.Contains(text, "/ping") {
		t.Errorf("the span holds the client's text: %s", text)
	}
}
