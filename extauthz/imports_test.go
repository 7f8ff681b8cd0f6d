package extauthz_test

import (
	"os/exec"
	"regexp"
	"slices"
	"strings"
	"testing"
)

// wantNoImports fails if the packages reach, however indirectly, one whose path matches forbidden.
func wantNoImports(t *testing.T, forbidden string, packages ...string) {
	t.Helper()
	output, err := exec.CommandContext(t.Context(), "go", append([]string{"list", "-deps"}, packages...)...).Output()
	reached := strings.Fields(string(output))
	if err != nil || !slices.Contains(reached, "github.com/cupo-ratelimit/cupo/counters") {
		t.Fatalf("go list gave %q: %v", reached, err)
	}
	for _, path := range reached {
		if regexp.MustCompile(forbidden).MatchString(path) {
			t.Errorf("%v reach %s", packages, path)
		}
	}
}

func TestTheDecidingPackagesKnowNoTransportAndNoMetrics(t *testing.T) {
	wantNoImports(t, `grpc|protobuf|go-control-plane|prometheus|opentelemetry`,
		".", "./check", "./config", "./policy", "./keys", "./lookup", "./reply", "../counters")
}

func TestAReplicaAndTheModuleNeedNoGRPC(t *testing.T) {
	wantNoImports(t, `grpc|go-control-plane`, "./replica", "./module")
}

func TestServingARequestIsApartFromCompilingTheFile(t *testing.T) {
	wantNoImports(t, `/extauthz/config$`, "./policy")
}

func TestTheBinaryReachesNoTestTooling(t *testing.T) {
	wantNoImports(t, `^testing|envoytest|configtest|memstore|simulation|httptest|testscript|go-cmp|rapid`, "../cmd/cupo")
}
