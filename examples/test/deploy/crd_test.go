package deploy_test

import (
	"bufio"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"path/filepath"
	"strings"
	"testing"

	"k8s.io/apiextensions-apiserver/pkg/apis/apiextensions"
	apiextensionsv1 "k8s.io/apiextensions-apiserver/pkg/apis/apiextensions/v1"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/cel"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/defaulting"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/schema/pruning"
	"k8s.io/apiextensions-apiserver/pkg/apiserver/validation"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	k8syaml "k8s.io/apimachinery/pkg/util/yaml"
	celconfig "k8s.io/apiserver/pkg/apis/cel"
	"sigs.k8s.io/yaml"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
)

// documents returns each YAML document of a stream that is not empty, as JSON.
// A List gives its items.
func documents(t *testing.T, stream string) [][]byte {
	t.Helper()
	var all [][]byte
	for reader := k8syaml.NewYAMLReader(bufio.NewReader(strings.NewReader(stream))); ; {
		document, err := reader.Read()
		if errors.Is(err, io.EOF) {
			return all
		}
		testkit.Must(t, err)
		document, err = yaml.YAMLToJSONStrict(document)
		testkit.Must(t, err)
		var list struct{ Items []json.RawMessage }
		testkit.Must(t, json.Unmarshal(document, &list))
		for _, item := range list.Items {
			all = append(all, item)
		}
		if string(document) != "null" && list.Items == nil {
			all = append(all, document)
		}
	}
}

// crds holds the schema of each "apiVersion kind" that a project serves.
type crds map[string]*apiextensionsv1.JSONSchemaProps

// add reads the definitions that a Go module publishes, at the version in go.mod.
func (c crds) add(t *testing.T, module, file string) {
	t.Helper()
	dir := strings.TrimSpace(run(t, ".", "go", "list", "-m", "-f", "{{.Dir}}", module))
	for _, document := range documents(t, testkit.ReadFile(t, filepath.Join(dir, file))) {
		var crd apiextensionsv1.CustomResourceDefinition
		testkit.Must(t, yaml.Unmarshal(document, &crd))
		for _, v := range crd.Spec.Versions {
			if v.Served {
				c[crd.Spec.Group+"/"+v.Name+" "+crd.Spec.Names.Kind] = v.Schema.OpenAPIV3Schema
			}
		}
	}
}

// validate checks a resource with the API server's own code: for unknown fields,
// against the schema, and against the schema's CEL rules.
func (c crds) validate(t *testing.T, document []byte) error {
	t.Helper()
	var resource unstructured.Unstructured
	testkit.Must(t, resource.UnmarshalJSON(document))
	kind := resource.GetAPIVersion() + " " + resource.GetKind()
	if c[kind] == nil {
		return fmt.Errorf("no definition serves %s", kind)
	}
	var props apiextensions.JSONSchemaProps
	testkit.Must(t, apiextensionsv1.Convert_v1_JSONSchemaProps_To_apiextensions_JSONSchemaProps(c[kind], &props, nil))
	structural, err := schema.NewStructural(&props)
	testkit.Must(t, err)
	validator, _, err := validation.NewSchemaValidator(&props)
	testkit.Must(t, err)

	if unknown := pruning.PruneWithOptions(resource.Object, structural, true, schema.UnknownFieldPathOptions{TrackUnknownFieldPaths: true}); len(unknown) > 0 {
		return fmt.Errorf("%s: unknown fields %q", kind, unknown)
	}
	defaulting.Default(resource.Object, structural)
	broken, _ := cel.NewValidator(structural, true, celconfig.PerCallLimit).
		Validate(t.Context(), nil, structural, resource.Object, nil, celconfig.RuntimeCELCostBudget)
	return append(broken, validation.ValidateCustomResource(nil, resource.Object, validator)...).ToAggregate()
}

// wantValid checks every resource of a file, and returns each one's spec by its kind.
func (c crds) wantValid(t *testing.T, file string) map[string][]byte {
	t.Helper()
	specs := map[string][]byte{}
	for _, document := range documents(t, testkit.ReadFile(t, file)) {
		testkit.Must(t, c.validate(t, document))
		var resource struct {
			Kind string
			Spec json.RawMessage
		}
		testkit.Must(t, json.Unmarshal(document, &resource))
		specs[resource.Kind] = resource.Spec
	}
	return specs
}
