package deploy_test

import (
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	meshv1 "istio.io/api/mesh/v1alpha1"
	networkingv1 "istio.io/api/networking/v1alpha3"
	securityv1 "istio.io/api/security/v1beta1"
	"sigs.k8s.io/yaml"

	"github.com/cupo-ratelimit/cupo/envoy"
)

func istioSpecs(t *testing.T) map[string][]byte {
	t.Helper()
	c := crds{}
	c.add(t, "istio.io/api", "kubernetes/customresourcedefinitions.gen.yaml")
	return c.wantValid(t, "istio/attach.yaml")
}

func TestTheIstioAttachmentIsValidAndFailsClosed(t *testing.T) {
	var values struct{ MeshConfig json.RawMessage }
	check(t, yaml.UnmarshalStrict([]byte(read(t, "istio/istiod-values.yaml")), &values))
	var (
		mesh   meshv1.MeshConfig
		policy securityv1.AuthorizationPolicy
	)
	check(t, protojson.Unmarshal(values.MeshConfig, &mesh))
	check(t, protojson.Unmarshal(istioSpecs(t)["AuthorizationPolicy"], &policy))

	provider := mesh.GetExtensionProviders()[0]
	if policy.GetAction() != securityv1.AuthorizationPolicy_CUSTOM || policy.GetProvider().GetName() != provider.GetName() {
		t.Errorf("the policy does not call provider %s: %v", provider.GetName(), &policy)
	}
	grpc := provider.GetEnvoyExtAuthzGrpc()
	if grpc.GetFailOpen() || grpc.GetStatusOnError() != "503" || grpc.GetTimeout().AsDuration() != 200*time.Millisecond {
		t.Errorf("want a 503 after 200 ms: %v", grpc)
	}
	host := strings.Split(grpc.GetService(), ".")
	mustRender(t, read(t, "istio/cupo-values.yaml")).wantService(t, host[0], host[1], int32(grpc.GetPort()))
}

// In place of Istio, Envoy is given the filters that Istio would give it, in
// Istio's order, and then the EnvoyFilter's patches.
func TestTheEnvoyFilterStopsForgedIdentityAndLetsBrowsersReadARefusal(t *testing.T) {
	specs := istioSpecs(t)
	var (
		filter networkingv1.EnvoyFilter
		route  networkingv1.VirtualService
	)
	check(t, protojson.Unmarshal(specs["EnvoyFilter"], &filter))
	check(t, protojson.Unmarshal(specs["VirtualService"], &route))
	cors := route.GetHttp()[0].GetCorsPolicy()
	origin := cors.GetAllowOrigins()[0].GetExact()

	asIstio := []envoy.Edit{
		envoy.Remove(envoy.Manager + "/early_header_mutation_extensions"),
		envoy.Remove(envoy.ExtAuthz + "/encode_raw_headers"),
		envoy.Remove(envoy.Filters + "/cors"),
		envoy.InsertBefore(envoy.Filters+"/router",
			`{name: envoy.filters.http.cors, typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.cors.v3.Cors}}`),
		envoy.Set(envoy.Host+"/typed_per_filter_config", fmt.Sprintf(`{envoy.filters.http.cors: {
			"@type": type.googleapis.com/envoy.extensions.filters.http.cors.v3.CorsPolicy,
			allow_origin_string_match: [{exact: %q}], expose_headers: %q}}`, origin, strings.Join(cors.GetExposeHeaders(), ","))),
	}
	box := sandbox{root: t.TempDir(), args: []string{"serve", "--memcached=cache:11211", "--keys=keys.yaml"}}
	secret := box.init(t, "/")
	srv := box.serve(t)

	for name, patched := range map[string]bool{"with the patches": true, "without them": false} {
		edits := asIstio
		if patched {
			edits = append(edits, patches(t, &filter)...)
		}
		url := srv.front(t, edits...)
		wantKeysChecked(t, url, secret)
		refusal := ask(t, http.MethodGet, url, "Origin", origin)
		for what, holds := range map[string]bool{
			"a forged id is dropped on an exempt path": ask(t, http.MethodGet, url+"/healthz", "X-Cupo-Key", "forged").header.Get("Saw-X-Cupo-Key") == "",
			"a preflight needs no key":                 ask(t, http.MethodOptions, url, "Origin", origin, "Access-Control-Request-Method", "GET").status == 200,
			"a browser may read a refusal":             strings.Contains(refusal.header.Get("Access-Control-Expose-Headers"), "retry-after"),
		} {
			if holds != patched {
				t.Errorf("%s, %s: %v", name, what, holds)
			}
		}
		allowed := ask(t, http.MethodGet, url, "Origin", origin, "X-API-Key", secret, "X-Cupo-Key", "forged").header
		if got := fmt.Sprint(allowed["Saw-X-Cupo-Key"], allowed["Access-Control-Allow-Origin"]); got != "[tester] ["+origin+"]" {
			t.Errorf("%s, the key's id and the allowed origin are %s, want each once", name, got)
		}
	}
}

func patches(t *testing.T, filter *networkingv1.EnvoyFilter) (edits []envoy.Edit) {
	t.Helper()
	for _, p := range filter.GetConfigPatches() {
		value := p.GetPatch().GetValue()
		switch how := fmt.Sprint(p.GetApplyTo(), " ", p.GetPatch().GetOperation()); how {
		case "NETWORK_FILTER MERGE":
			for field, setting := range value.GetFields()["typed_config"].GetStructValue().GetFields() {
				edits = append(edits, envoy.Set(envoy.Manager+"/"+field, protojson.Format(setting)))
			}
		case "HTTP_FILTER INSERT_FIRST":
			edits = append(edits, envoy.InsertBefore(envoy.Filters+"/0", protojson.Format(value)))
		default:
			t.Fatalf("this test can't apply %s", how)
		}
	}
	return edits
}
