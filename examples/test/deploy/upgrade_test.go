package deploy_test

import (
	"fmt"
	"strings"
	"testing"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
)

func TestAnUpgradeKeepsTheCountThatAnAutoscalerChose(t *testing.T) {
	// What the API server records of each writer.
	var (
		spec   = metav1.NewFieldsV1(`{"f:spec": {"f:selector": {}}}`)
		helm4  = metav1.ManagedFieldsEntry{Manager: "helm", Operation: "Apply", FieldsV1: spec}
		helm3  = metav1.ManagedFieldsEntry{Manager: "helm", Operation: "Update", FieldsV1: spec}
		scaler = metav1.ManagedFieldsEntry{Manager: "kube-controller-manager", Operation: "Update", Subresource: "scale"}
	)
	type writers = []metav1.ManagedFieldsEntry
	for _, c := range []struct {
		name         string
		writers      writers // none for a first install
		firstChart   bool    // version 0.1.0, which left no annotation
		values, want string
	}{
		{name: "a first install", want: "2"},
		{name: "a first install that leaves the count to an autoscaler", values: "replicas: null", want: "unset"},
		{name: "scaled", writers: writers{helm4, scaler}, want: "unset"},
		{name: "scaled under the first chart", writers: writers{helm4, scaler}, firstChart: true, values: "replicas: 3", want: "unset"},
		{name: "scaled under Helm 3", writers: writers{helm3, scaler}, want: "7"},
		{name: "scaled, and then given a new count", writers: writers{helm4, scaler}, values: "replicas: 4", want: "4"},
		{name: "never scaled", writers: writers{helm4}, firstChart: true, values: "replicas: 4", want: "4"},
		{name: "handed to an autoscaler that has yet to act", writers: writers{helm4}, values: "replicas: null", want: "7"},
	} {
		var live cluster
		if c.writers != nil {
			running := find[*appsv1.Deployment](t, mustRender(t, ""), "cupo")
			running.Namespace, running.ManagedFields, running.Spec.Replicas = namespace, c.writers, new(int32(7))
			if c.firstChart {
				running.Annotations = nil
			}
			live = cluster{running}
		}
		got := "unset"
		if count := find[*appsv1.Deployment](t, mustRender(t, c.values, live...), "cupo").Spec.Replicas; count != nil {
			got = fmt.Sprint(*count)
		}
		if got != c.want {
			t.Errorf("%s: replicas is %s, want %s", c.name, got, c.want)
		}
	}
}

func TestAnUpgradeThatForgetsTheConfigIsRefused(t *testing.T) {
	inForce := find[*corev1.ConfigMap](t, mustRender(t, "config: 'default: api'"), "cupo")
	inForce.Namespace = namespace
	if _, err := render(t, namespace, anImage, inForce); err == nil || !strings.Contains(err.Error(), "would drop your cupo.yaml") {
		t.Errorf("got %v", err)
	}
	r := mustRender(t, "config: shipped", inForce)
	args := find[*appsv1.Deployment](t, r, "cupo").Spec.Template.Spec.Containers[0].Args
	if data := find[*corev1.ConfigMap](t, r, "cupo").Data; len(data) > 0 || strings.Contains(fmt.Sprint(args), "--config") {
		t.Errorf("config: shipped gave %q and %q", data, args)
	}
}
