package tracing

import (
	"io"
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/extauthz"
)

func with(t *testing.T, variables string) (*Tracer, error) { return logging(t, variables, io.Discard) }

func logging(t *testing.T, variables string, log io.Writer) (*Tracer, error) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	for variable := range strings.FieldsSeq(variables) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv("OTEL_"+name, value)
	}
	return FromEnvironment(t.Context(), "v1", slog.New(slog.NewTextHandler(log, nil)))
}

func TestTracingIsOffUnlessAskedFor(t *testing.T) {
	for _, variables := range []string{
		"",
		"SERVICE_NAME=limits",
		"TRACES_EXPORTER=none EXPORTER_OTLP_ENDPOINT=http://collector.invalid",
		"SDK_DISABLED=TRUE EXPORTER_OTLP_ENDPOINT=http://collector.invalid",
	} {
		if tracer, err := with(t, variables); tracer != nil || err != nil {
			t.Errorf("%q: got %v, %v", variables, tracer, err)
		}
	}
	var off *Tracer
	if n := testing.AllocsPerRun(10, func() { off.Describe(t.Context(), extauthz.Summary{Key: "acme"}) }); n != 0 {
		t.Errorf("%v allocations when off", n)
	}
}

func TestAMalformedVariableIsAWarningThatShowsNoSecret(t *testing.T) {
	collector := httptest.NewServer(http.HandlerFunc(func(http.ResponseWriter, *http.Request) {}))
	defer collector.Close()
	for variable, want := range map[string]string{
		"RESOURCE_ATTRIBUTES=a=b,":                          "OTEL_RESOURCE_ATTRIBUTES",
		"RESOURCE_ATTRIBUTES=hunter2":                       "OTEL_RESOURCE_ATTRIBUTES",
		"TRACES_EXPORTER=pigeon":                            "use otlp or none",
		"TRACES_EXPORTER=otlp,console":                      "use otlp or none",
		"EXPORTER_OTLP_PROTOCOL=http/xml":                   "use grpc or http/protobuf",
		"EXPORTER_OTLP_HEADERS=Authorization:hunter2":       "parse headers",
		"EXPORTER_OTLP_HEADERS=api-key=hunter2%zz":          "header value",
		"EXPORTER_OTLP_TIMEOUT=10s":                         "parse duration",
		"EXPORTER_OTLP_TRACES_ENDPOINT=http://me:hunter2@[": "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
		"EXPORTER_OTLP_TRACES_ENDPOINT=localhost:4318":      "OTEL_EXPORTER_OTLP_TRACES_ENDPOINT",
		"BSP_MAX_QUEUE_SIZE=-1":                             "OTEL_BSP_MAX_QUEUE_SIZE",
		"BSP_MAX_QUEUE_SIZE=99999999999999":                 "OTEL_BSP_MAX_QUEUE_SIZE",
		"BSP_MAX_EXPORT_BATCH_SIZE=-1":                      "OTEL_BSP_MAX_EXPORT_BATCH_SIZE",
		"BSP_SCHEDULE_DELAY=0":                              "OTEL_BSP_SCHEDULE_DELAY",
		"SDK_DISABLED=yes":                                  "OTEL_SDK_DISABLED",
		"TRACES_SAMPLER=sometimes":                          "sampler",
		"PROPAGATORS=pigeon":                                "pigeon",
	} {
		var log strings.Builder
		tracer, err := logging(t, "EXPORTER_OTLP_ENDPOINT="+collector.URL+" "+variable, &log)
		tracer.ServerOption()
		tracer.Close()
		if tracer == nil || err != nil || !strings.Contains(log.String(), want) || strings.Contains(log.String(), "hunter2") {
			t.Errorf("%s: got %v, %v, and the log %s", variable, tracer, err, &log)
		}
	}
}

func TestCloseSendsWhatIsWaitingOverHTTP(t *testing.T) {
	paths := make(chan string, 1)
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { paths <- r.URL.Path }))
	defer collector.Close()
	tracer, err := with(t, "EXPORTER_OTLP_ENDPOINT="+collector.URL)
	testkit.Must(t, err)
	_, span := tracer.provider.Tracer("test").Start(t.Context(), "check")
	span.End()
	if tracer.Close(); len(paths) != 1 || <-paths != "/v1/traces" {
		t.Error("nothing reached /v1/traces")
	}
}
