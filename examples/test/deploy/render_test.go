package deploy_test

import (
	"path"
	"testing"

	"helm.sh/helm/v4/pkg/chart/common"
	"helm.sh/helm/v4/pkg/chart/common/util"
	"helm.sh/helm/v4/pkg/chart/v2/loader"
	"helm.sh/helm/v4/pkg/engine"
	corev1 "k8s.io/api/core/v1"
	"k8s.io/apimachinery/pkg/api/meta"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/runtime/serializer"
	"k8s.io/client-go/dynamic"
	"k8s.io/client-go/dynamic/fake"
	"k8s.io/client-go/kubernetes/scheme"
	"sigs.k8s.io/yaml"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
)

const (
	// namespace is also the release's name, as in the docs and the attachments.
	namespace = "cupo"
	anImage   = "image: registry.example.com/cupo:1\n"
)

// A release is what the chart makes, decoded strictly into Kubernetes' own types.
type release []runtime.Object

// podMonitor has the fields of the Prometheus Operator's PodMonitor that the chart uses.
type podMonitor struct {
	metav1.PartialObjectMetadata
	Spec struct {
		JobLabel            string
		Selector            metav1.LabelSelector
		PodMetricsEndpoints []struct{ Port string }
	}
}

// A cluster is the objects that the chart's lookups find.
type cluster []runtime.Object

func (c cluster) GetClientFor(apiVersion, kind string) (_ dynamic.NamespaceableResourceInterface, namespaced bool, _ error) {
	resource, _ := meta.UnsafeGuessKindToResource(schema.FromAPIVersionAndKind(apiVersion, kind))
	return fake.NewSimpleDynamicClient(scheme.Scheme, c...).Resource(resource), true, nil
}

func render(t *testing.T, name, values string, live ...runtime.Object) (release, error) {
	t.Helper()
	chart, err := loader.Load(shipped + "helm/cupo")
	testkit.Must(t, err)
	given, err := common.ReadValues([]byte(values))
	testkit.Must(t, err)
	all, err := util.ToRenderValues(chart, given, common.ReleaseOptions{Name: name, Namespace: namespace, IsInstall: true}, nil)
	if err != nil {
		return nil, err
	}
	files, err := engine.RenderWithClientProvider(chart, all, cluster(live))
	if err != nil {
		return nil, err
	}
	decoder := serializer.NewCodecFactory(scheme.Scheme, serializer.EnableStrict).UniversalDeserializer()
	var objects release
	for file, text := range files {
		for _, document := range documents(t, text) {
			object, _, err := decoder.Decode(document, nil, nil)
			if runtime.IsNotRegisteredError(err) && path.Base(file) == "podmonitor.yaml" {
				object = new(podMonitor)
				err = yaml.UnmarshalStrict(document, object)
			}
			if err != nil {
				t.Fatalf("%s: %v", path.Base(file), err)
			}
			objects = append(objects, object)
		}
	}
	return objects, nil
}

func mustRender(t *testing.T, values string, live ...runtime.Object) release {
	t.Helper()
	r, err := render(t, namespace, anImage+values, live...)
	testkit.Must(t, err)
	return r
}

func find[T metav1.Object](t *testing.T, r release, name string) (none T) {
	t.Helper()
	for _, object := range r {
		if typed, ok := object.(T); ok && typed.GetName() == name {
			return typed
		}
	}
	t.Fatalf("the chart makes no %T named %s", none, name)
	return none
}

// wantService checks that an attachment names the chart's gRPC port. Istio
// can't call a headless Service for a check.
func (r release) wantService(t *testing.T, name, inNamespace string, port int32) {
	t.Helper()
	spec := find[*corev1.Service](t, r, name).Spec
	if inNamespace != namespace || spec.ClusterIP == corev1.ClusterIPNone || spec.Ports[0].Port != port || *spec.Ports[0].AppProtocol != "grpc" {
		t.Errorf("%s.%s:%d is not the chart's gRPC Service: %+v", name, inNamespace, port, spec)
	}
}
