// Package tracing sends an OpenTelemetry span for each decision, as a child of
// the span that Envoy makes for its call. The standard OTEL_* variables set it up.
package tracing

import (
	"cmp"
	"context"
	"fmt"
	"log/slog"
	"os"
	"strings"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc/filters"
	"go.opentelemetry.io/contrib/propagators/autoprop"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"

	"github.com/cupo-ratelimit/cupo/extauthz/observe"
)

// A Tracer exports spans. A nil Tracer is off, and adds nothing to a request.
type Tracer struct{ provider *sdk.TracerProvider }

// FromEnvironment returns nil unless the variables name a collector or an exporter.
func FromEnvironment(ctx context.Context, version string, log *slog.Logger) (*Tracer, error) {
	name := strings.ToLower(os.Getenv("OTEL_TRACES_EXPORTER"))
	switch {
	case strings.EqualFold(os.Getenv("OTEL_SDK_DISABLED"), "true"), name == "none", name == "" && otlpSetting("ENDPOINT") == "":
		return nil, nil
	case name != "" && name != "otlp":
		return nil, fmt.Errorf("OTEL_TRACES_EXPORTER is %q; use otlp or none", name)
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("tracing failed", "error", err) }))

	identity, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", "cupo"), attribute.String("service.version", version)),
		resource.WithFromEnv(), resource.WithTelemetrySDK())
	if err != nil {
		return nil, fmt.Errorf("OTEL_RESOURCE_ATTRIBUTES: %w", err)
	}
	exporter, err := newExporter(ctx)
	if err != nil {
		return nil, err
	}
	return &Tracer{sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(identity))}, nil
}

func otlpSetting(name string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
}

func newExporter(ctx context.Context) (sdk.SpanExporter, error) {
	switch protocol := strings.ToLower(otlpSetting("PROTOCOL")); protocol {
	case "", "http/protobuf":
		return otlptracehttp.New(ctx)
	case "grpc":
		return otlptracegrpc.New(ctx)
	default:
		return nil, fmt.Errorf("OTEL_EXPORTER_OTLP_PROTOCOL is %q; use grpc or http/protobuf", protocol)
	}
}

// ServerOption makes a span of each call but health checks. The parent is read
// from the call's own metadata, which Envoy writes and its clients can't.
func (t *Tracer) ServerOption() grpc.ServerOption {
	if t == nil {
		return grpc.EmptyServerOption{}
	}
	return grpc.StatsHandler(otelgrpc.NewServerHandler(
		otelgrpc.WithTracerProvider(t.provider),
		otelgrpc.WithPropagators(autoprop.NewTextMapPropagator()),
		otelgrpc.WithFilter(filters.Not(filters.HealthCheck())),
	))
}

// Describe adds a decision to the call's span. A Decision holds only ids and
// names from the configuration, so nothing that a client sent reaches a trace.
func (t *Tracer) Describe(ctx context.Context, d *observe.Decision) {
	if t == nil {
		return
	}
	span := trace.SpanFromContext(ctx)
	if !span.IsRecording() {
		return
	}
	describe := func(name, value string) {
		if value != "" {
			span.SetAttributes(attribute.String(name, value))
		}
	}
	describe("cupo.verdict", d.Outcome.String())
	describe("cupo.policy", d.Policy)
	describe("cupo.limit", d.Limit)
	describe("cupo.key", d.Key)
	describe("cupo.account", d.Account)
	if d.Outcome == observe.Error {
		describe("cupo.cause", d.Cause.String())
	}
	if d.Shadow {
		span.SetAttributes(attribute.Bool("cupo.shadow", true))
	}
}

// Close sends the spans that are waiting, if the collector is prompt.
func (t *Tracer) Close() {
	if t == nil {
		return
	}
	ctx, cancel := context.WithTimeout(context.Background(), 3*time.Second)
	defer cancel()
	if err := t.provider.Shutdown(ctx); err != nil {
		otel.Handle(err)
	}
}
