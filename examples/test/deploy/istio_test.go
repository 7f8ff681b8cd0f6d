package deploy_test

import (
	"encoding/json"
	"encoding/pem"
	"fmt"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"testing"
	"time"

	"google.golang.org/protobuf/encoding/protojson"
	meshv1 "istio.io/api/mesh/v1alpha1"
	networkingv1 "istio.io/api/networking/v1alpha3"
	securityv1 "istio.io/api/security/v1beta1"
	k8snetworking "k8s.io/api/networking/v1"
	"sigs.k8s.io/yaml"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
)

const istioFile = shipped + "istio/attach.yaml"

func istioSpecs(t *testing.T, file string) map[string][]byte {
	t.Helper()
	c := crds{}
	c.add(t, "istio.io/api", "kubernetes/customresourcedefinitions.gen.yaml")
	return c.wantValid(t, file)
}

func TestTheIstioAttachmentIsValidAndFailsClosed(t *testing.T) {
	var values struct {
		MeshConfig json.RawMessage
		Env        map[string]string
	}
	testkit.Must(t, yaml.UnmarshalStrict([]byte(testkit.ReadFile(t, shipped+"istio/istiod-values.yaml")), &values))
	var (
		mesh   meshv1.MeshConfig
		policy securityv1.AuthorizationPolicy
	)
	testkit.Must(t, protojson.Unmarshal(values.MeshConfig, &mesh))
	testkit.Must(t, protojson.Unmarshal(istioSpecs(t, istioFile)["AuthorizationPolicy"], &policy))

	provider := mesh.GetExtensionProviders()[0]
	if policy.GetAction() != securityv1.AuthorizationPolicy_CUSTOM || policy.GetProvider().GetName() != provider.GetName() {
		t.Errorf("the policy does not call provider %s: %v", provider.GetName(), &policy)
	}
	grpc := provider.GetEnvoyExtAuthzGrpc()
	if grpc.GetFailOpen() || grpc.GetStatusOnError() != "503" || grpc.GetTimeout().AsDuration() != time.Second {
		t.Errorf("want a 503 after 1 s: %v", grpc)
	}
	host := strings.Split(grpc.GetService(), ".")
	mustRender(t, testkit.ReadFile(t, shipped+"istio/cupo-values.yaml")).wantService(t, host[0], host[1], int32(grpc.GetPort()))
}

func TestIstiosFilesCoverBothUsualGatewaysAndTouchNothingOfTheUsers(t *testing.T) {
	var allowed []string
	for _, peer := range find[*k8snetworking.NetworkPolicy](t, mustRender(t, testkit.ReadFile(t, shipped+"istio/cupo-values.yaml")), "cupo").Spec.Ingress[0].From {
		allowed = append(allowed, peer.PodSelector.MatchLabels["istio"])
	}
	for _, file := range []string{istioFile, shipped + "istio/jwt.yaml"} {
		selected := map[string][]string{}
		for _, document := range documents(t, testkit.ReadFile(t, file)) {
			var resource struct {
				Kind     string
				Metadata struct{ Name, Namespace string }
				Spec     struct {
					Selector         struct{ MatchLabels map[string]string }
					WorkloadSelector struct{ Labels map[string]string }
				}
			}
			testkit.Must(t, json.Unmarshal(document, &resource))
			if !strings.HasPrefix(resource.Metadata.Name, "cupo") || resource.Metadata.Namespace != "istio-system" {
				t.Errorf("%s would apply %s %+v", file, resource.Kind, resource.Metadata)
			}
			label := resource.Spec.Selector.MatchLabels["istio"] + resource.Spec.WorkloadSelector.Labels["istio"]
			selected[resource.Kind] = append(selected[resource.Kind], label)
		}
		for kind, labels := range selected {
			if !slices.Equal(labels, []string{"ingressgateway", "ingress"}) || !slices.Equal(labels, allowed) {
				t.Errorf("%s: %s selects %q, and the network policy admits %q", file, kind, labels, allowed)
			}
		}
	}
}

// asIstio gives the shipped envoy.yaml the filters that Istio would give it, in
// Istio's order. It also returns the origin that cors.yaml allows.
func asIstio(t *testing.T) (_ []envoytest.Edit, origin string) {
	t.Helper()
	var route networkingv1.VirtualService
	testkit.Must(t, protojson.Unmarshal(istioSpecs(t, shipped+"istio/cors.yaml")["VirtualService"], &route))
	cors := route.GetHttp()[0].GetCorsPolicy()
	origin = cors.GetAllowOrigins()[0].GetExact()
	return []envoytest.Edit{
		envoytest.Remove(envoytest.Manager + "/early_header_mutation_extensions"),
		envoytest.Remove(envoytest.ExtAuthz + "/encode_raw_headers"),
		envoytest.Remove(envoytest.Filters + "/cors"),
		envoytest.InsertBefore(envoytest.Filters+"/router",
			`{name: envoy.filters.http.cors, typed_config: {"@type": type.googleapis.com/envoy.extensions.filters.http.cors.v3.Cors}}`),
		envoytest.Set(envoytest.Host+"/typed_per_filter_config", fmt.Sprintf(`{envoy.filters.http.cors: {
			"@type": type.googleapis.com/envoy.extensions.filters.http.cors.v3.CorsPolicy,
			allow_origin_string_match: [{exact: %q}], expose_headers: %q}}`, origin, strings.Join(cors.GetExposeHeaders(), ","))),
	}, origin
}

func TestTheEnvoyFilterStopsForgedIdentityAndLetsBrowsersReadARefusal(t *testing.T) {
	unpatched, origin := asIstio(t)
	filter := istioSpecs(t, istioFile)["EnvoyFilter"]
	box := sandbox{root: t.TempDir(), args: []string{"serve", "--memcached=cache:11211", "--keys=keys.yaml"}}
	secret := box.init(t, "/")
	srv := box.serve(t)

	for name, added := range map[string][]envoytest.Edit{
		"on Istio 1.27":       patches(t, filter, "1.27.5"),
		"on Istio 1.28":       patches(t, filter, "1.28.0"),
		"on Istio 1.32":       patches(t, filter, "1.32.1"),
		"without the patches": nil,
	} {
		patched := added != nil
		url := srv.behindEnvoy(t, slices.Concat(unpatched, added)...)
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
	if old := fmt.Sprint(patches(t, filter, "1.27.5")); strings.Contains(old, "remove_on_match") {
		t.Error("Istio 1.27 gets a field that its Envoy lacks")
	}
}

func TestIstiosJWTRecipeGivesEachUserACounter(t *testing.T) {
	login := httptest.NewTLSServer(serveJWKS) // its certificate is for *.example.com
	defer login.Close()
	authority := filepath.Join(t.TempDir(), "ca.pem")
	testkit.WriteFile(t, authority, string(pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: login.Certificate().Raw})))

	edits, _ := asIstio(t)
	edits = slices.Concat(edits,
		patches(t, istioSpecs(t, istioFile)["EnvoyFilter"], "1.32.1"),
		patches(t, istioSpecs(t, shipped+"istio/jwt.yaml")["EnvoyFilter"], "1.32.1"),
		[]envoytest.Edit{
			envoytest.SetEndpoints("cupo-login", login.Listener.Addr().String()),
			envoytest.Set(envoytest.Clusters+"/cupo-login/transport_socket/typed_config/common_tls_context/validation_context/trusted_ca/filename", authority),
		})
	srv, secret := serveConfig(t, jwtConfig(t))
	wantACounterForEachUser(t, srv.behindEnvoy(t, edits...), secret)
}

// patches returns what an EnvoyFilter does to a gateway of this version.
func patches(t *testing.T, spec []byte, version string) (edits []envoytest.Edit) {
	t.Helper()
	var filter networkingv1.EnvoyFilter
	testkit.Must(t, protojson.Unmarshal(spec, &filter))
	for _, p := range filter.GetConfigPatches() {
		if !regexp.MustCompile(p.GetMatch().GetProxy().GetProxyVersion()).MatchString(version) {
			continue
		}
		value := p.GetPatch().GetValue()
		subFilter := p.GetMatch().GetListener().GetFilterChain().GetFilter().GetSubFilter().GetName()
		switch how := strings.TrimSpace(fmt.Sprint(p.GetApplyTo(), " ", p.GetPatch().GetOperation(), " ", subFilter)); how {
		case "NETWORK_FILTER MERGE":
			for field, setting := range value.GetFields()["typed_config"].GetStructValue().GetFields() {
				edits = append(edits, envoytest.Set(envoytest.Manager+"/"+field, protojson.Format(setting)))
			}
		case "HTTP_FILTER INSERT_FIRST":
			edits = append(edits, envoytest.InsertBefore(envoytest.Filters+"/0", protojson.Format(value)))
		case "HTTP_FILTER INSERT_BEFORE envoy.filters.http.ext_authz":
			edits = append(edits, envoytest.InsertBefore(envoytest.Filters+"/cupo", protojson.Format(value)))
		case "CLUSTER ADD":
			edits = append(edits, envoytest.InsertBefore(envoytest.Clusters+"/0", protojson.Format(value)))
		default:
			t.Fatalf("this test can't apply %s", how)
		}
	}
	return edits
}
