package tracing

import (
	"cmp"
	"context"
	"log/slog"
	"net/url"
	"os"
	"slices"
	"strconv"
	"strings"

	"github.com/go-logr/logr"
	"go.opentelemetry.io/otel"
	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracegrpc"
	"go.opentelemetry.io/otel/exporters/otlp/otlptrace/otlptracehttp"
	"go.opentelemetry.io/otel/sdk/resource"
	sdk "go.opentelemetry.io/otel/sdk/trace"
)

// FromEnvironment returns nil unless the variables name a collector or an
// exporter. As OpenTelemetry's specification asks, a malformed variable is
// logged and ignored: they are often set for a whole cluster, and tracing must
// not keep a replica from starting.
func FromEnvironment(ctx context.Context, version string, log *slog.Logger) (*Tracer, error) {
	disabled := strings.EqualFold(strings.TrimSpace(os.Getenv("OTEL_SDK_DISABLED")), "true")
	dropMalformed(log)
	exporters := listItems(strings.ToLower(os.Getenv("OTEL_TRACES_EXPORTER")))
	if disabled || slices.Contains(exporters, "none") ||
		!slices.Contains(exporters, "otlp") && otlpSetting("ENDPOINT") == "" {
		return nil, nil
	}
	otel.SetErrorHandler(otel.ErrorHandlerFunc(func(err error) { log.Warn("tracing failed", "error", err) }))
	otel.SetLogger(logr.New(sdkLog{log}))

	identity, err := resource.New(ctx,
		resource.WithAttributes(attribute.String("service.name", "cupo"), attribute.String("service.version", version)),
		resource.WithFromEnv(), resource.WithTelemetrySDK())
	if err != nil {
		return nil, err
	}
	var exporter sdk.SpanExporter
	if strings.EqualFold(otlpSetting("PROTOCOL"), "grpc") {
		exporter, err = otlptracegrpc.New(ctx)
	} else {
		exporter, err = otlptracehttp.New(ctx)
	}
	if err != nil {
		log.Warn("tracing is off, as the OTEL_EXPORTER_OTLP variables do not fit together", "error", err)
		return nil, nil
	}
	return &Tracer{sdk.NewTracerProvider(sdk.WithBatcher(exporter), sdk.WithResource(identity))}, nil
}

func otlpSetting(name string) string {
	return cmp.Or(os.Getenv("OTEL_EXPORTER_OTLP_TRACES_"+name), os.Getenv("OTEL_EXPORTER_OTLP_"+name))
}

func listItems(list string) []string {
	items := strings.Split(list, ",")
	for i := range items {
		items[i] = strings.TrimSpace(items[i])
	}
	return items
}

// A validator says what is valid in a variable that cupo reads itself, or that the SDK
// would fail on, panic on, or repeat in the log.
type validator struct {
	names  []string // after OTEL_
	isList bool     // valid is asked about each item
	valid  func(string) bool
	fix    string
}

var validators = []validator{
	{names: []string{"SDK_DISABLED"}, valid: oneOf("true", "false"), fix: "use true or false"},
	{names: []string{"TRACES_EXPORTER"}, isList: true, valid: oneOf("otlp", "none"), fix: "use otlp or none"},
	{names: []string{"EXPORTER_OTLP_PROTOCOL", "EXPORTER_OTLP_TRACES_PROTOCOL"}, valid: oneOf("grpc", "http/protobuf"), fix: "use grpc or http/protobuf"},
	{names: []string{"EXPORTER_OTLP_ENDPOINT", "EXPORTER_OTLP_TRACES_ENDPOINT"}, valid: isURL, fix: "write a URL, as in http://collector:4318"},
	{names: []string{"RESOURCE_ATTRIBUTES"}, isList: true, valid: isPair, fix: "write NAME=VALUE, with commas between"},
	{
		names: []string{"BSP_MAX_QUEUE_SIZE", "BSP_MAX_EXPORT_BATCH_SIZE", "BSP_SCHEDULE_DELAY"},
		valid: isBatchSetting, fix: "write a whole number from 1 to 10000000",
	},
}

// dropMalformed removes invalid values from the process's environment,
// which is where the SDK reads it. No value is logged, as some hold passwords.
func dropMalformed(log *slog.Logger) {
	for _, v := range validators {
		for _, name := range v.names {
			name = "OTEL_" + name
			value := strings.TrimSpace(os.Getenv(name))
			if value == "" {
				continue
			}
			items := []string{value}
			if v.isList {
				items = listItems(value)
			}
			kept := slices.DeleteFunc(slices.Clone(items), func(item string) bool { return !v.valid(item) })
			if len(kept) < len(items) {
				log.Warn("ignored what is malformed or not supported in a variable", "variable", name, "fix", v.fix)
			}
			_ = os.Setenv(name, strings.Join(kept, ",")) // it fails only for a bad name
		}
	}
}

func oneOf(choices ...string) func(string) bool {
	return func(value string) bool { return slices.Contains(choices, strings.ToLower(value)) }
}

func isURL(value string) bool {
	u, err := url.Parse(value)
	return err == nil && u.Host != ""
}

func isPair(item string) bool {
	name, _, found := strings.Cut(item, "=")
	return found && name != ""
}

func isBatchSetting(value string) bool {
	n, err := strconv.Atoi(value)
	return err == nil && n >= 1 && n <= 10_000_000
}

// sdkLog passes on the SDK's complaints without their details. Those repeat the
// bad value, and OTEL_EXPORTER_OTLP_HEADERS holds the collector's token.
type sdkLog struct{ log *slog.Logger }

func (s sdkLog) Error(_ error, message string, _ ...any) {
	s.log.Warn("OpenTelemetry met a problem; check the OTEL_* variables", "step", message)
}

func (sdkLog) Init(logr.RuntimeInfo)            {}
func (sdkLog) Enabled(int) bool                 { return false }
func (sdkLog) Info(int, string, ...any)         {}
func (s sdkLog) WithValues(...any) logr.LogSink { return s }
func (s sdkLog) WithName(string) logr.LogSink   { return s }
