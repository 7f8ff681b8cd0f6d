package deploy_test

import (
	"fmt"
	"maps"
	"net/http"
	"net/http/httptest"
	"path/filepath"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	appsv1 "k8s.io/api/apps/v1"
	corev1 "k8s.io/api/core/v1"
	networkingv1 "k8s.io/api/networking/v1"
	policyv1 "k8s.io/api/policy/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
)

// files maps a name to its text, as in a Secret or a ConfigMap.
type files = map[string]string

// pod lays out the volumes of the chart's cupo container, and returns its command line.
func (r release) pod(t *testing.T, root string, secrets map[string]files) sandbox {
	t.Helper()
	spec := find[*appsv1.Deployment](t, r, "cupo").Spec.Template.Spec
	container := spec.Containers[0]
	for _, mount := range container.VolumeMounts {
		if mount.SubPath != "" {
			t.Errorf("%s is a subPath, which never changes", mount.MountPath)
		}
		content := files{}
		volume := spec.Volumes[slices.IndexFunc(spec.Volumes, func(v corev1.Volume) bool { return v.Name == mount.Name })]
		for _, source := range volume.Projected.Sources {
			if source.Secret != nil {
				maps.Copy(content, secrets[source.Secret.Name])
			} else {
				maps.Copy(content, find[*corev1.ConfigMap](t, r, source.ConfigMap.Name).Data)
			}
		}
		testkit.MountVolume(t, filepath.Join(root, mount.MountPath), content)
	}
	box := sandbox{root: root, args: container.Args}
	for _, variable := range container.Env {
		box.env = append(box.env, variable.Name+"="+variable.Value)
	}
	return box
}

func TestTheDefaultPodServesPassesItsProbesAndDrains(t *testing.T) {
	keys := filepath.Join(t.TempDir(), "keys.yaml")
	secret := addKey(t, keys, "acme")
	r := mustRender(t, "")
	srv := r.pod(t, t.TempDir(), map[string]files{"cupo-keys": {"keys.yaml": testkit.ReadFile(t, keys)}}).serve(t)
	url := srv.behindEnvoy(t)
	wantKeysChecked(t, url, secret)

	spec := find[*appsv1.Deployment](t, r, "cupo").Spec.Template.Spec
	container := spec.Containers[0]
	probe := func(p *corev1.Probe) int {
		return ask(t, http.MethodGet, "http://"+srv.admin+p.HTTPGet.Path).status
	}
	for _, p := range []*corev1.Probe{container.StartupProbe, container.ReadinessProbe, container.LivenessProbe} {
		if status := probe(p); status != 200 || p.HTTPGet.Port.StrVal != "admin" {
			t.Errorf("%+v got %d", p.HTTPGet, status)
		}
	}

	stopped := time.Now()
	testkit.Must(t, srv.Signal(syscall.SIGTERM))
	testkit.Eventually(t, "the pod to be unready", func() bool { return probe(container.ReadinessProbe) != 200 })
	wantKeysChecked(t, url, secret)
	select {
	case <-srv.Ended():
	case <-time.After(time.Duration(*spec.TerminationGracePeriodSeconds) * time.Second):
		t.Fatal("cupo outlived its grace period")
	}
	if took := time.Since(stopped); took < 10*time.Second {
		t.Errorf("cupo ended after %v, before the 10 s of drainSeconds", took)
	}
	testkit.Must(t, srv.Stop())
}

func TestAPodReadsEverySecretAndFollowsARevocation(t *testing.T) {
	dir, root := t.TempDir(), t.TempDir()
	a, b := filepath.Join(dir, "a.yaml"), filepath.Join(dir, "b.yaml")
	kept, revoked := addKey(t, a, "kept"), addKey(t, b, "revoked")
	secrets := map[string]files{
		"keys-a": {"a.yaml": testkit.ReadFile(t, a)}, "keys-b": {"b.yaml": testkit.ReadFile(t, b)},
		"admin": {"token": "0123456789abcdef0123456789abcdef\n"},
	}
	// As saved on Windows, with text that a careless template would mangle.
	const config = "\ufeffdefault: api\r\npolicies:\r\n  api:\r\n    algorithm: sliding\r\n" +
		"    limits: [{name: key, per: key, limit: 777, window: 1h, message: '{{ \"<ñ>\" }}'}]\r\n"
	r := mustRender(t, fmt.Sprintf("config: %q\nkeysSecrets: [keys-a, keys-b]\nadminTokenSecret: admin\nmemcached: {replicas: 2}", config))
	if got := find[*corev1.ConfigMap](t, r, "cupo").Data["cupo.yaml"]; got != config {
		t.Errorf("cupo.yaml arrived as %q", got)
	}
	srv := r.pod(t, root, secrets).serve(t)
	url := srv.behindEnvoy(t)
	wantKeysChecked(t, url, kept, revoked)

	// As kubectl exec would: in the pod's environment, with no flags.
	if usage := run(t, root, "env", append(srv.Env, cupo, "usage", "kept")...); !strings.Contains(usage, "777") {
		t.Errorf("usage does not show the configured limit:\n%s", usage)
	}

	run(t, dir, cupo, "keys", "revoke", "revoked", "--keys", b)
	secrets["keys-b"]["b.yaml"] = testkit.ReadFile(t, b)
	r.pod(t, root, secrets)
	testkit.Eventually(t, "the revoked key to be refused", func() bool { return statusWith(t, url, revoked) == 401 })
	wantKeysChecked(t, url, kept)
}

func TestAPodWithALookupNeedsNoKeysAndFindsItsToken(t *testing.T) {
	backend := httptest.NewServer(http.HandlerFunc(func(w http.ResponseWriter, r *http.Request) {
		if r.Header.Get("Authorization") != "Bearer from-a-secret" {
			w.WriteHeader(http.StatusForbidden)
			return
		}
		w.Header().Set("Content-Type", "application/json")
		fmt.Fprint(w, `{"id": "looked-up"}`)
	}))
	defer backend.Close()
	config := fmt.Sprintf(`{default: api, lookup: {url: %q, token_file: lookup.token, timeout: 5s},
		policies: {api: {algorithm: sliding, limits: [{name: key, per: key, limit: 5, window: 1m}]}}}`, backend.URL)
	r := mustRender(t, fmt.Sprintf("config: %q\nkeysSecrets: []\nconfigSecrets: [lookup]", config))
	srv := r.pod(t, t.TempDir(), map[string]files{"lookup": {"lookup.token": "from-a-secret"}}).serve(t)
	if got := statusWith(t, srv.behindEnvoy(t), "a-customers-secret"); got != 200 {
		t.Errorf("got %d, want 200", got)
	}
}

func TestEnvReachesCupoAsAListOrAMap(t *testing.T) {
	keys := filepath.Join(t.TempDir(), "keys.yaml")
	addKey(t, keys, "acme")
	for _, env := range []string{
		"{CUPO_LOG_FORMAT: json, CUPO_PPROF: true, CUPO_COUNTER_MEMORY: 1000000}",
		"[{name: CUPO_LOG_FORMAT, value: json}, {name: CUPO_PPROF, value: 'true'}, {name: X, valueFrom: {secretKeyRef: {name: s, key: k}}}]",
	} {
		srv := mustRender(t, "env: "+env).pod(t, t.TempDir(), map[string]files{"cupo-keys": {"keys.yaml": testkit.ReadFile(t, keys)}}).serve(t)
		ask(t, http.MethodGet, "http://"+srv.admin+"/debug/pprof/").want(t, env, 200)
		if !strings.HasPrefix(srv.Log(), "{") {
			t.Errorf("%s: the log is not JSON:\n%s", env, srv.Log())
		}
	}
}

func TestThePodMonitorsJobIsTheOneThatTheAlertsExpect(t *testing.T) {
	r, err := render(t, "limits", anImage+"podMonitor: {enabled: true, labels: {release: prom}}\nnetworkPolicy: {admins: [{podSelector: {}}]}")
	testkit.Must(t, err)
	monitor, pods := find[*podMonitor](t, r, "limits-cupo"), find[*appsv1.Deployment](t, r, "limits-cupo").Spec.Template
	if !maps.Equal(monitor.Spec.Selector.MatchLabels, pods.Labels) || monitor.Labels["release"] != "prom" ||
		monitor.Spec.PodMetricsEndpoints[0].Port != pods.Spec.Containers[0].LivenessProbe.HTTPGet.Port.StrVal {
		t.Errorf("%+v does not scrape the admin port of cupo's pods", monitor)
	}
	if up := fmt.Sprintf("up{job=%q}", pods.Labels[monitor.Spec.JobLabel]); !strings.Contains(testkit.ReadFile(t, checkout+"/examples/monitoring/alerts.yaml"), up) {
		t.Errorf("no alert watches %s", up)
	}
}

func TestEachMemcachedPodHasAStableName(t *testing.T) {
	r := mustRender(t, "memcached: {replicas: 2, megabytes: 1048576}")
	set := find[*appsv1.StatefulSet](t, r, "cupo-memcached")
	if service := find[*corev1.Service](t, r, set.Spec.ServiceName); service.Spec.ClusterIP != corev1.ClusterIPNone {
		t.Error("only a headless Service gives pods names")
	}
	// Helm reads numbers as floats, and would print this one as 1.048576e+06.
	if args := set.Spec.Template.Spec.Containers[0].Args; !slices.Equal(args, []string{"--memory-limit=1048576"}) {
		t.Errorf("memcached gets %q", args)
	}
	r.wantArg(t, "--memcached=cupo-memcached-0.cupo-memcached.cupo.svc:11211,cupo-memcached-1.cupo-memcached.cupo.svc:11211")
	tool.MemcachedFor(t, find[*appsv1.StatefulSet](t, mustRender(t, ""), set.Name).Spec.Template.Spec.Containers[0].Args...)
}

func TestAnExternalMemcachedReplacesTheCharts(t *testing.T) {
	r := mustRender(t, `memcached: {external: ["a.example.com:11211", "[2001:db8::1]:11211"]}`)
	r.wantArg(t, "--memcached=a.example.com:11211,[2001:db8::1]:11211")
	for _, object := range r {
		if name := object.(metav1.Object).GetName(); strings.Contains(name, "memcached") {
			t.Errorf("the chart still makes %T %s", object, name)
		}
	}
}

func (r release) wantArg(t *testing.T, want string) {
	t.Helper()
	if args := find[*appsv1.Deployment](t, r, "cupo").Spec.Template.Spec.Containers[0].Args; !slices.Contains(args, want) {
		t.Errorf("cupo gets %q, want %s among them", args, want)
	}
}

func TestEverySelectorPicksItsOwnPods(t *testing.T) {
	r := mustRender(t, "")
	cupoPods := find[*appsv1.Deployment](t, r, "cupo").Spec.Template.Labels
	memcachedPods := find[*appsv1.StatefulSet](t, r, "cupo-memcached").Spec.Template.Labels
	if maps.Equal(cupoPods, memcachedPods) {
		t.Fatal("cupo and memcached have the same labels")
	}
	for name, pods := range map[string]map[string]string{"cupo": cupoPods, "cupo-memcached": memcachedPods} {
		for kind, selector := range map[string]map[string]string{
			"Service":             find[*corev1.Service](t, r, name).Spec.Selector,
			"PodDisruptionBudget": find[*policyv1.PodDisruptionBudget](t, r, name).Spec.Selector.MatchLabels,
			"NetworkPolicy":       find[*networkingv1.NetworkPolicy](t, r, name).Spec.PodSelector.MatchLabels,
		} {
			if !maps.Equal(selector, pods) {
				t.Errorf("%s %s selects %v, want %v", kind, name, selector, pods)
			}
		}
	}
	rules := find[*networkingv1.NetworkPolicy](t, r, "cupo-memcached").Spec.Ingress
	if len(rules) != 1 || len(rules[0].From) != 1 || !maps.Equal(rules[0].From[0].PodSelector.MatchLabels, cupoPods) {
		t.Errorf("memcached admits %+v, want cupo alone", rules)
	}
}

func TestAPortWithNoPeersIsClosedRatherThanOpenToAll(t *testing.T) {
	for values, want := range map[string][]int32{
		"":                             {9191},
		"networkPolicy: {proxies: []}": nil,
		"networkPolicy: {admins: [{namespaceSelector: {matchLabels: {team: sre}}}]}": {9191, 9192},
	} {
		var open []int32
		for _, rule := range find[*networkingv1.NetworkPolicy](t, mustRender(t, values), "cupo").Spec.Ingress {
			open = append(open, rule.Ports[0].Port.IntVal)
			if len(rule.From) == 0 {
				t.Errorf("%q opens %v to all", values, rule.Ports)
			}
		}
		if !slices.Equal(open, want) {
			t.Errorf("%q opens ports %v, want %v", values, open, want)
		}
	}
}

func TestMistakenValuesAreRefusedByName(t *testing.T) {
	for _, c := range []struct{ release, values, want string }{
		{"cupo", "", "image is required"},
		{"cupo", anImage + "replica: 3", "replica"},
		{"cupo", anImage + "memcached: {replicas: 0}", "/memcached/replicas"},
		{"cupo", anImage + "keysSecrets: cupo-keys", "/keysSecrets"},
		{"cupo", anImage + "config: cupo.yaml", "--set-file"},
		{"cupo", anImage + "drainSeconds: null", "drainSeconds"},
		{"cupo", anImage + "resources: {limit: {memory: 2Gi}}", "limit"},
		{"cupo", anImage + "extraArgs: [--drain=60s]", "use drainSeconds"},
		{"cupo", anImage + "extraArgs: [--memcached, 'cache:11211']", "use memcached.external"},
		{"cupo", anImage + "extraArgs: [--log-level debug]", "--FLAG=VALUE"},
		{"cupo", anImage + "env: {CUPO_LISTEN: ':8080'}", "env has CUPO_LISTEN"},
		{"cupo", anImage + "env: [{name: CUPO_KEYS, value: /keys}]", "use keysSecrets"},
		{"cupo", anImage + "env: [GOGC=50]", "/env/0"},
		{"cupo", anImage + "memcached: {external: [cache]}", "HOST:PORT"},
		{"cupo", anImage + "memcached: {external: ['memcached://cache:11211']}", "HOST:PORT"},
		{"cupo", anImage + "memcached: {external: [none]}", "multiply every limit"},
		{"cupo", anImage + "podMonitor: {enabled: true}", "networkPolicy.admins"},
		// The API server would drop the misplaced label, and so admit every pod.
		{"cupo", anImage + "networkPolicy: {proxies: [{podSelector: {app: envoy}}]}", "/networkPolicy/proxies/0/podSelector"},
		{strings.Repeat("x", 38), anImage, "too long"},
	} {
		if _, err := render(t, c.release, c.values); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q gave %v, want an error with %q", c.values, err, c.want)
		}
	}
}
