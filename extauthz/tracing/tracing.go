// Package tracing sends an OpenTelemetry span for each decision, as a child of
// the span that Envoy makes for its call. The standard OTEL_* variables set it up.
package tracing

import (
	"context"
	"time"

	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc"
	"go.opentelemetry.io/contrib/instrumentation/google.golang.org/grpc/otelgrpc/filters"
	"go.opentelemetry.io/contrib/propagators/autoprop"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/trace"
	"google.golang.org/grpc"

	"github.com/cupo-ratelimit/cupo/extauthz"
)

// A Tracer exports spans. A nil Tracer is off, and adds nothing to a request.
type Tracer struct{ provider *sdk.TracerProvider }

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

// Describe adds a decision to the call's span. A Summary holds only ids and
// names from the configuration, so nothing that a client sent reaches a trace.
func (t *Tracer) Describe(ctx context.Context, d extauthz.Summary) {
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
	describe("cupo.verdict", d.Outcome.Verdict())
	describe("cupo.policy", d.Policy)
	describe("cupo.limit", d.Limit)
	describe("cupo.key", d.Key)
	describe("cupo.account", d.Account)
	if d.Outcome.IsError() {
		describe("cupo.cause", d.Outcome.String())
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
