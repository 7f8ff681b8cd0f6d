package server

import (
	"context"
	"encoding/hex"
	"fmt"
	"io"
	"log/slog"
	"net"
	"net/http"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"testing"
	"time"

	collector "go.opentelemetry.io/proto/otlp/collector/trace/v1"
	otlp "go.opentelemetry.io/proto/otlp/trace/v1"
	"google.golang.org/grpc"

	"github.com/cupo-ratelimit/cupo/envoy"
	"github.com/cupo-ratelimit/cupo/extauthz/tracing"
)

func (r running) behindEnvoy(t *testing.T, edits ...envoy.Edit) *envoy.Envoy {
	t.Helper()
	e, err := envoy.Start(t.TempDir(), envoy.Options{
		Cupo: []string{r.addr}, Timeout: time.Minute, NoAccessLog: true, Workers: 1, Edits: edits,
	})
	if err != nil {
		t.Fatal(err)
	}
	t.Cleanup(e.Kill)
	return e
}

func stat(t *testing.T, e *envoy.Envoy, name string) int64 {
	t.Helper()
	value, err := e.Stat(name)
	if err != nil {
		t.Fatal(err)
	}
	return value
}

func ping(t *testing.T, client *http.Client, e *envoy.Envoy, header http.Header) int {
	request, _ := http.NewRequestWithContext(t.Context(), http.MethodGet, e.URL()+"/ping", nil)
	request.Header = header
	response, err := client.Do(request)
	if err != nil {
		t.Error(err)
		return 0
	}
	defer response.Body.Close()
	io.Copy(io.Discard, response.Body) //nolint:errcheck // only the status matters
	return response.StatusCode
}

// crowd has so many callers at once each send requests for as long as again holds.
func crowd(t *testing.T, e *envoy.Envoy, callers int, again func(status int) bool) {
	var protocols http.Protocols
	protocols.SetUnencryptedHTTP2(true)
	var clients []*http.Client
	for range callers / 500 {
		client := &http.Client{Transport: &http.Transport{Protocols: &protocols}}
		defer client.CloseIdleConnections()
		ping(t, client, e, http.Header{})
		clients = append(clients, client)
	}
	var all sync.WaitGroup
	for i := range callers {
		all.Go(func() {
			for more := true; more; {
				more = again(ping(t, clients[i%len(clients)], e, http.Header{}))
			}
		})
	}
	all.Wait()
}

// A slowConn takes a millisecond over each kilobyte that it reads, or about two
// requests: a server that is short of CPU, without using any.
type slowConn struct{ net.Conn }

func (c slowConn) Read(p []byte) (int, error) {
	n, err := c.Conn.Read(p)
	time.Sleep(time.Duration(n) * time.Microsecond)
	return n, err
}

type slowListener struct{ net.Listener }

func (l slowListener) Accept() (net.Conn, error) {
	conn, err := l.Listener.Accept()
	return slowConn{conn}, err
}

func TestBehindEnvoyABurstIsServedAndOverloadIsShed(t *testing.T) {
	s := start(t, Options{}, func(context.Context, string) {})
	listener, err := net.Listen("tcp", "127.0.0.1:0")
	if err != nil {
		t.Fatal(err)
	}
	go s.Serve(slowListener{listener}) //nolint:errcheck // the calls would fail
	s.addr = listener.Addr().String()
	e := s.behindEnvoy(t)

	burst := func(when string) {
		var refused atomic.Int64
		crowd(t, e, 2000, func(status int) bool {
			if status != http.StatusOK {
				refused.Add(1)
			}
			return false
		})
		if n := refused.Load(); n > 0 {
			t.Errorf("%s: %d of a burst of 2,000 were refused", when, n)
		}
	}
	burst("at first")

	var sent, shed atomic.Int64
	crowd(t, e, 4000, func(status int) bool {
		if status == http.StatusServiceUnavailable {
			shed.Add(1)
		}
		return sent.Add(1) < 30_000 && shed.Load() < 100
	})
	if shed.Load() < 100 {
		t.Errorf("%d of %d were shed", shed.Load(), sent.Load())
	}
	// A reply ahead of the call's own message must still be a denial to Envoy, not an error.
	if denied := stat(t, e, "http.public.ext_authz.denied"); denied != shed.Load() {
		t.Errorf("Envoy took %d of the %d for denials", denied, shed.Load())
	}

	if status := ping(t, http.DefaultClient, e, http.Header{}); status != http.StatusOK {
		t.Errorf("got %d once the load had gone", status)
	}
	eventually(t, "the overload is forgotten", func() bool { return int64(time.Since(epoch)) > s.queue.overloadedUntil.Load() })
	burst("afterwards")
}

func TestEnvoyMayPingAnIdleConnectionOften(t *testing.T) {
	s := start(t, Options{}, func(context.Context, string) {})
	e := s.behindEnvoy(t, envoy.Set(
		envoy.Clusters+"/cupo/typed_extension_protocol_options/envoy.extensions.upstreams.http.v3.HttpProtocolOptions/explicit_http_config",
		"http2_protocol_options: {connection_keepalive: {interval: 0.05s, timeout: 60s}}"))
	ping(t, http.DefaultClient, e, http.Header{})
	const acknowledgement = 17 // bytes
	enough := stat(t, e, "cluster.cupo.upstream_cx_rx_bytes_total") + 20*acknowledgement
	eventually(t, "twenty pings are answered", func() bool {
		if stat(t, e, "cluster.cupo.upstream_cx_destroy") > 0 {
			t.Fatal("the server hung up")
		}
		return stat(t, e, "cluster.cupo.upstream_cx_rx_bytes_total") >= enough
	})
}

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
	if err != nil {
		t.Fatal(err)
	}
	receiver := grpc.NewServer()
	collector.RegisterTraceServiceServer(receiver, spans)
	go receiver.Serve(listener) //nolint:errcheck // no span would arrive
	t.Cleanup(receiver.Stop)

	t.Setenv("OTEL_EXPORTER_OTLP_ENDPOINT", "http://"+listener.Addr().String())
	t.Setenv("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc")
	t.Setenv("OTEL_BSP_SCHEDULE_DELAY", "50")
	tracer, err := tracing.FromEnvironment(t.Context(), "v1", slog.New(slog.DiscardHandler))
	if err != nil {
		t.Fatal(err)
	}
	e := start(t, Options{Tracer: tracer}, func(context.Context, string) {}).behindEnvoy(t,
		envoy.InsertBefore(envoy.Clusters+"/cupo", `
name: collector
load_assignment: {cluster_name: collector, endpoints: [{lb_endpoints: []}]}
typed_extension_protocol_options:
  envoy.extensions.upstreams.http.v3.HttpProtocolOptions:
    "@type": type.googleapis.com/envoy.extensions.upstreams.http.v3.HttpProtocolOptions
    explicit_http_config: {http2_protocol_options: {}}`),
		envoy.SetEndpoints("collector", listener.Addr().String()),
		envoy.Set("layered_runtime", "layers: [{name: static, static_layer: {tracing.opentelemetry.min_flush_spans: 1}}]"),
		envoy.Set(envoy.Manager+"/tracing", `
provider:
  name: envoy.tracers.opentelemetry
  typed_config:
    "@type": type.googleapis.com/envoy.config.trace.v3.OpenTelemetryConfig
    service_name: envoy
    grpc_service: {envoy_grpc: {cluster_name: collector}}`))

	const trace, unsampled = "0af7651916cd43dd8448eb211c80319c", "1af7651916cd43dd8448eb211c80319c"
	ping(t, http.DefaultClient, e, http.Header{"Traceparent": {"00-" + unsampled + "-b7ad6b7169203331-00"}})
	ping(t, http.DefaultClient, e, http.Header{"Traceparent": {"00-" + trace + "-b7ad6b7169203331-01"}, "X-Api-Key": {"s3cret"}})
	eventually(t, "Envoy has sent its spans", func() bool { return len(spans.of("envoy")) >= 2 })
	eventually(t, "cupo has sent its span", func() bool { return len(spans.of("cupo")) > 0 })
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
