//go:build !short

package envoytest_test

import (
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"testing"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
)

func TestEnvoyAcceptsTheShippedFileWithNoDeprecatedSetting(t *testing.T) {
	path, err := envoytest.Find()
	testkit.Must(t, err)
	err = tool.Run(t.Context(), "..", path, "--mode", "validate", "--config-path", "envoy.yaml", "--config-yaml",
		"layered_runtime: {layers: [{name: strict, static_layer: {envoy.features.fail_on_any_deprecated_feature: true}}]}")
	testkit.Must(t, err)
}

func TestWithNoReplicaUpOnlyTheExemptRouteIsServed(t *testing.T) {
	upstream := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		fmt.Fprint(w, r.Header)
	}))
	defer upstream.Close()
	nobody := tool.AddressFor(t)
	e, err := envoytest.Start(t.TempDir(), envoytest.Options{
		Cupo: []string{nobody}, Upstream: upstream.Listener.Addr().String(), Workers: 1,
		Routes: []envoytest.Route{{Prefix: "/v1", Policy: "any"}},
	})
	testkit.Must(t, err)
	defer e.Kill()

	for path, want := range map[string]int{
		"/healthz": 200, "/": 503, "/ping": 503, "/reports": 503, "/v1/orders": 503,
		"/healthz/": 503, "/healthz/../orders": 503, "/healthz/..;/orders": 503,
	} {
		request, err := http.NewRequestWithContext(t.Context(), http.MethodGet, e.URL()+path, nil)
		testkit.Must(t, err)
		request.Header = http.Header{"X-Cupo-Key": {"forged"}, "x_cupo_plan": {"forged"}, "X-Other": {"kept"}}
		reply, err := http.DefaultClient.Do(request)
		testkit.Must(t, err)
		seen, err := io.ReadAll(reply.Body)
		reply.Body.Close()
		if err != nil || reply.StatusCode != want || reply.Header.Get("X-Request-Id") == "" {
			t.Errorf("%s: got %s with %v (%v), want %d with a request id", path, reply.Status, reply.Header, err, want)
		}
		if want == 200 && (strings.Contains(string(seen), "forged") || !strings.Contains(string(seen), "kept")) {
			t.Errorf("%s: the upstream got %s", path, seen)
		}
	}
	if healthy, err := e.Stat("cluster.cupo.membership_healthy"); healthy != 0 || err != nil {
		t.Errorf("healthy replicas: %d, %v", healthy, err)
	}
	if _, err := envoytest.Start(t.TempDir(), envoytest.Options{Listen: e.Addr}); err == nil {
		t.Error("a second Envoy started on the same port")
	}
}
