package envoy_test

import (
	"testing"

	"github.com/google/go-cmp/cmp"
	"go.yaml.in/yaml/v4"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
)

func TestTheTwoShippedFilesDifferOnlyInTheWayToCupo(t *testing.T) {
	withoutCupo := func(module *envoytest.Module, edits ...envoytest.Edit) (config map[string]any) {
		text, err := envoytest.Render(envoytest.Options{Module: module, Edits: append(edits,
			envoytest.Remove(envoytest.Filters+"/cupo/typed_config"),
			envoytest.Remove(envoytest.Routes+"/health/typed_per_filter_config/cupo/@type"),
			envoytest.Remove(envoytest.Routes+"/reports/typed_per_filter_config/cupo"),
		)})
		testkit.Must(t, err)
		testkit.Must(t, yaml.Unmarshal(text, &config))
		return config
	}
	if diff := cmp.Diff(withoutCupo(nil, envoytest.Remove(envoytest.Clusters+"/cupo")), withoutCupo(&envoytest.Module{})); diff != "" {
		t.Errorf("-envoy.yaml +module.yaml:\n%s", diff)
	}
}
