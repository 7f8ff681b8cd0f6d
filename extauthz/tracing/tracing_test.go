package tracing

import (
	"log/slog"
	"net/http"
	"net/http/httptest"
	"os"
	"strings"
	"testing"

	"github.com/cupo-ratelimit/cupo/extauthz/observe"
)

func with(t *testing.T, variables string) (*Tracer, error) {
	for _, variable := range os.Environ() {
		if name, _, _ := strings.Cut(variable, "="); strings.HasPrefix(name, "OTEL_") {
			t.Setenv(name, "")
		}
	}
	for variable := range strings.FieldsSeq(variables) {
		name, value, _ := strings.Cut(variable, "=")
		t.Setenv("OTEL_"+name, value)
	}
	return FromEnvironment(t.Context(), "v1", slog.New(slog.DiscardHandler))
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
	if n := testing.AllocsPerRun(10, func() { off.Describe(t.Context(), &observe.Decision{Key: "acme"}) }); n != 0 {
		t.Errorf("%v allocations when off", n)
	}
}

func TestASettingThatIsNotSupportedIsAnError(t *testing.T) {
	for variables, want := range map[string]string{
		"TRACES_EXPORTER=zipkin":                                "use otlp or none",
		"TRACES_EXPORTER=otlp EXPORTER_OTLP_PROTOCOL=http/json": "use grpc or http/protobuf",
	} {
		if _, err := with(t, variables); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: got %v", variables, err)
		}
	}
}

func TestCloseSendsWhatIsWaitingOverHTTP(t *testing.T) {
	paths := make(chan string, 1)
	collector := httptest.NewServer(http.HandlerFunc(func(_ http.ResponseWriter, r *http.Request) { paths <- r.URL.Path }))
	defer collector.Close()
	tracer, err := with(t, "EXPORTER_OTLP_ENDPOINT="+collector.URL)
	if err != nil {
		t.Fatal(err)
	}
	_, span := tracer.provider.Tracer("test").Start(t.Context(), "check")
	span.End()
	if tracer.Close(); len(paths) != 1 || <-paths != "/v1/traces" {
		t.Error("nothing reached /v1/traces")
	}
}
