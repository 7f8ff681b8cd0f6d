package deploy_test

import (
	"regexp"
	"strings"
	"testing"

	egv1 "github.com/envoyproxy/gateway/api/v1alpha1"
	gatewayv1 "sigs.k8s.io/gateway-api/apis/v1beta1"
	"sigs.k8s.io/yaml"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
)

const envoyGatewayFile = shipped + "envoy-gateway/attach.yaml"

func envoyGatewayCRDs(t *testing.T) crds {
	t.Helper()
	const generated = "charts/gateway-helm/charts/crds/crds/generated/gateway.envoyproxy.io_"
	c := crds{}
	c.add(t, "github.com/envoyproxy/gateway", generated+"securitypolicies.yaml")
	c.add(t, "github.com/envoyproxy/gateway", generated+"clienttrafficpolicies.yaml")
	c.add(t, "github.com/envoyproxy/gateway", generated+"envoyproxies.yaml")
	c.add(t, "sigs.k8s.io/gateway-api", "config/crd/standard/gateway.networking.k8s.io_referencegrants.yaml")
	return c
}

func TestTheEnvoyGatewayAttachmentIsValidAndFailsClosed(t *testing.T) {
	specs := envoyGatewayCRDs(t).wantValid(t, envoyGatewayFile)
	var (
		security egv1.SecurityPolicySpec
		traffic  egv1.ClientTrafficPolicySpec
		grant    gatewayv1.ReferenceGrantSpec
	)
	testkit.Must(t, yaml.UnmarshalStrict(specs["SecurityPolicy"], &security))
	testkit.Must(t, yaml.UnmarshalStrict(specs["ClientTrafficPolicy"], &traffic))
	testkit.Must(t, yaml.UnmarshalStrict(specs["ReferenceGrant"], &grant))

	auth := security.ExtAuth
	if *auth.FailOpen || *auth.StatusOnError != 503 || *auth.Timeout != "1s" || auth.HeadersToExtAuth != nil {
		t.Errorf("want a 503 after 1 s, and every header sent: %s", specs["SecurityPolicy"])
	}
	backend := auth.GRPC.BackendRef //nolint:staticcheck // the file says why it uses the deprecated field
	if *grant.To[0].Name != backend.Name {
		t.Errorf("the grant is for %s, but the policy names %s", *grant.To[0].Name, backend.Name)
	}
	mustRender(t, testkit.ReadFile(t, shipped+"envoy-gateway/cupo-values.yaml")).wantService(t, string(backend.Name), string(*backend.Namespace), *backend.Port)

	forged := regexp.MustCompile("^(?:" + traffic.Headers.EarlyRequestHeaders.RemoveOnMatch[0].Value + ")$")
	for name, want := range map[string]bool{"x-cupo-key": true, "x_cupo_plan": true, "x-api-key": false} {
		if forged.MatchString(name) != want {
			t.Errorf("%s is removed: %v, want %v", name, !want, want)
		}
	}
}

func TestTheHintForNamingAPolicyIsValid(t *testing.T) {
	edited := strings.Replace(testkit.ReadFile(t, envoyGatewayFile), "# contextExtensions:", "contextExtensions:", 1)
	policy := documents(t, edited)[0]
	if err := envoyGatewayCRDs(t).validate(t, policy); err != nil || !strings.Contains(string(policy), "contextExtensions") {
		t.Errorf("%v in %s", err, policy)
	}
}

func TestTheCheckOfResourcesCatchesEachKindOfFault(t *testing.T) {
	definitions := envoyGatewayCRDs(t)
	for _, c := range []struct{ right, wrong, want string }{
		{"failOpen:", "failopen:", "unknown fields"},
		{"statusOnError: 503", "statusOnError: 200", "Unsupported value"},
		{"kind: HTTPRoute", "kind: Service", "targetRefs"},
		{"/v1alpha1", "/v1", "no definition"},
	} {
		err := definitions.validate(t, documents(t, strings.Replace(testkit.ReadFile(t, envoyGatewayFile), c.right, c.wrong, 1))[0])
		if err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%s gave %v, want an error with %q", c.wrong, err, c.want)
		}
	}
}
