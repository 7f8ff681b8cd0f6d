//go:build !short

package e2e

import (
	"fmt"
	"net"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"go.yaml.in/yaml/v4"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
	"github.com/cupo-ratelimit/cupo/examples/internal/stacktest"
)

// The tests here are of the module's life inside Envoy.

func TestCountsAreSharedExactlyWithGRPCReplicasInTheModule(t *testing.T) {
	t.Parallel()
	o := stack.Options{Config: hourlyWith("300"), Keys: stack.KeysYAML(keyOnItsOwn), Replicas: 2}
	modules := ownStack(t, o)
	o.InProcess, o.Flags = true, []string{"--memcached", modules.Memcached[0].Addr}
	servers := stacktest.Start(t, o)
	c := as(t, modules, keyOnItsOwn)
	c.urls = append(c.urls, servers.URL())
	wantEachRemainingOnce(t, inParallel(900, 30, func(int) reply { return c.get("/") }), 300)
}

// A gateway is a folder with cupo's files, in which a test runs Envoy by hand.
type gateway struct {
	t   *testing.T
	dir string
}

const configWithSpaces = "my policies/cupo.yaml"

func newGateway(t *testing.T) gateway {
	t.Parallel()
	g := gateway{t, t.TempDir()}
	g.write(configWithSpaces, hourly)
	g.write("other.yaml", hourlyWith("20"))
	g.write("typo.yaml", strings.Replace(hourly, "window:", "windw:", 1))
	g.write("keys.yaml", stack.KeysYAML(keyOnItsOwn))
	return g
}

// write renames the file into place, which is how Envoy notices a change.
func (g gateway) write(name, text string) {
	path := filepath.Join(g.dir, name)
	testkit.WriteFile(g.t, path+".new", text)
	testkit.Must(g.t, os.Rename(path+".new", path))
}

// module counts in Envoy's memory, so that a count shows which replica answered.
func (g gateway) module(config, admin string) *envoytest.Module {
	return library(g.t, "--memcached", "none", "--keys", "keys.yaml", "--config", config, "--admin", admin, "--timeout", "30s")
}

// listener is the shipped listener, under a name and an address of its own.
func (g gateway) listener(addr string, m *envoytest.Module, edits ...envoytest.Edit) string {
	text, err := envoytest.Render(envoytest.Options{Listen: addr, Module: m, NoAccessLog: true, Edits: append(edits,
		envoytest.Set(envoytest.Listener+"/@type", "type.googleapis.com/envoy.config.listener.v3.Listener"),
		envoytest.Set(envoytest.Listener+"/name", fmt.Sprintf("%q", addr)),
	)})
	testkit.Must(g.t, err)
	var config struct {
		Resources struct{ Listeners []yaml.Node } `yaml:"static_resources"`
	}
	testkit.Must(g.t, yaml.Unmarshal(text, &config))
	text, err = yaml.Marshal(config.Resources.Listeners)
	testkit.Must(g.t, err)
	return string(text)
}

// envoy is an Envoy that is yet to be started, on this configuration.
func (g gateway) envoy(o envoytest.Options, flags ...string) *tool.Process {
	path, err := envoytest.Find()
	testkit.Must(g.t, err)
	config, err := envoytest.Render(o)
	testkit.Must(g.t, err)
	p := &tool.Process{
		Path: path, Args: append([]string{"--config-yaml", string(config), "--concurrency", "1", "--log-level", "warn"}, flags...),
		Dir: g.dir, Env: []string{o.Module.SearchPath()}, LogFile: filepath.Join(g.t.TempDir(), "log"),
	}
	g.t.Cleanup(func() {
		if p.Kill(); g.t.Failed() {
			g.t.Log(p.Log())
		}
	})
	return p
}

// runToEnd returns what an Envoy printed, and its exit status.
func (g gateway) runToEnd(o envoytest.Options, flags ...string) (string, int) {
	p := g.envoy(o, flags...)
	testkit.Must(g.t, p.Start())
	testkit.Eventually(g.t, "Envoy to end", func() bool { return !p.Running() })
	return p.Log(), exitCode(p.Stop())
}

func (g gateway) caller(addr string) caller {
	return callerAt(g.t, "http://"+addr).with("X-API-Key", keyOnItsOwn.Secret).with("Connection", "close")
}

// awaitAllowed waits for an admin port whose replica has allowed n requests.
func awaitAllowed(t *testing.T, admin string, n int) {
	t.Helper()
	testkit.Eventually(t, fmt.Sprint(n, " allowed requests at ", admin), func() bool {
		page := callerAt(t, "http://"+admin).with("Connection", "close").get("/metrics").body
		return slices.ContainsFunc(strings.Split(page, "\n"), func(line string) bool {
			return strings.HasPrefix(line, decisions) && strings.Contains(line, `outcome="allowed"`) && strings.HasSuffix(line, fmt.Sprint(" ", n))
		})
	})
}

func TestAListenerUpdateKeepsTheReplicaUnlessItsFlagsChangeInTheModule(t *testing.T) {
	g := newGateway(t)
	first, second, admin := tool.AddressFor(t), tool.AddressFor(t), tool.AddressFor(t)
	original, changed := g.module(configWithSpaces, admin), g.module("other.yaml", admin)
	update := func(listeners ...string) { g.write("lds.yaml", "resources:\n"+strings.Join(listeners, "")) }
	// The Server header tells one version of a listener from another, and a 401 costs nothing.
	named := func(name string) envoytest.Edit { return envoytest.Set(envoytest.Manager+"/server_name", name) }
	awaitVersion := func(addr, name string) {
		t.Helper()
		g.caller(addr).with("X-API-Key", "wrong").awaitOnEveryReplica("/ping", 401, "Server: "+name)
	}

	update(g.listener(first, original, named("one")))
	proxy := g.envoy(envoytest.Options{Module: original, Edits: []envoytest.Edit{
		envoytest.Remove("static_resources/listeners"),
		envoytest.Set("node", "{id: test, cluster: test}"),
		envoytest.Set("dynamic_resources", fmt.Sprintf("{lds_config: {path_config_source: {path: %q}}}", filepath.Join(g.dir, "lds.yaml"))),
	}}, "--disable-hot-restart", "--drain-time-s", "1")
	testkit.Must(t, proxy.Start())
	awaitVersion(first, "one")
	g.caller(first).get("/ping").want(200, "RateLimit-Remaining: 9")

	update(g.listener(first, original, named("two")), g.listener(second, original, named("two")))
	awaitVersion(first, "two")
	awaitVersion(second, "two")
	g.caller(first).get("/ping").want(200, "RateLimit-Remaining: 8")
	g.caller(second).get("/ping").want(200, "RateLimit-Remaining: 7")
	awaitAllowed(t, admin, 3)

	// Neither a mistake of cupo's nor one that Envoy finds after it disturbs what is running.
	kept := g.listener(second, original, named("two"))
	update(g.listener(first, g.module("typo.yaml", admin)), kept)
	testkit.Eventually(t, "the cause in the log", func() bool { return strings.Contains(proxy.Log(), "typo.yaml:6") })
	update(g.listener(first, changed, envoytest.Remove(envoytest.Filters+"/router")), kept)
	testkit.Eventually(t, "the rejected replica to stop", func() bool { return strings.Contains(proxy.Log(), "msg=stopped") })
	g.caller(first).get("/ping").want(200, "RateLimit-Remaining: 6")
	awaitAllowed(t, admin, 4)

	update(g.listener(first, changed, named("three")))
	awaitVersion(first, "three")
	g.caller(first).get("/ping").want(200, "RateLimit-Remaining: 19")
	awaitAllowed(t, admin, 1)
	testkit.Eventually(t, "the first replica to stop", func() bool { return strings.Count(proxy.Log(), "msg=stopped") == 2 })

	testkit.Must(t, proxy.Stop())
	if got := strings.Count(proxy.Log(), "msg=stopped"); got != 3 {
		t.Errorf("%d replicas stopped, want 3", got)
	}
}

func TestAfterAHotRestartTheNewEnvoyDecidesAtOnceAndInheritsTheAdminPortInTheModule(t *testing.T) {
	g := newGateway(t)
	public, admin := tool.AddressFor(t), tool.AddressFor(t)
	_, baseID, _ := net.SplitHostPort(public) // no other Envoy has it
	t.Cleanup(func() { os.Remove("/dev/shm/envoy_shared_memory_" + baseID + "0") })
	start := func(epoch, config string) *tool.Process {
		p := g.envoy(envoytest.Options{Listen: public, Module: g.module(config, admin)},
			"--base-id", baseID, "--restart-epoch", epoch, "--drain-time-s", "1")
		testkit.Must(t, p.Start())
		return p
	}
	old := start("0", configWithSpaces)
	g.caller(public).awaitOnEveryReplica("/ping", 429, "RateLimit-Limit: 10")
	start("1", "other.yaml")
	g.caller(public).awaitOnEveryReplica("/ping", 429, "RateLimit-Limit: 20")
	awaitAllowed(t, admin, 10)

	testkit.Must(t, old.Stop())
	awaitAllowed(t, admin, 20)
}

func TestEnvoyRejectsABadFlagOrFileWithItsCauseWhenValidatingAndWhenStartingInTheModule(t *testing.T) {
	g := newGateway(t)
	usual := []string{"--admin", tool.AddressFor(t), "--memcached", "none"}
	for want, flags := range map[string][]string{
		"typo.yaml:6":             append(slices.Clip(usual), "--keys", "keys.yaml", "--config", "typo.yaml"),
		"absent.yaml":             append(slices.Clip(usual), "--keys", "absent.yaml"),
		"admin token":             append(slices.Clip(usual), "--keys", "keys.yaml", "--admin-token-file", "absent"),
		"takes no --listen":       append(slices.Clip(usual), "--keys", "keys.yaml", "--listen", ":9191"),
		"--memcached is required": {"--keys", "keys.yaml"},
	} {
		for _, mode := range []string{"validate", "serve"} {
			o := envoytest.Options{Listen: tool.AddressFor(t), Module: library(t, flags...)}
			if log, status := g.runToEnd(o, "--mode", mode, "--disable-hot-restart"); status != 1 || !strings.Contains(log, want) {
				t.Errorf("%s with %q: want exit 1 and %q, got %d:\n%s", mode, flags, want, status, log)
			}
		}
	}
}

func TestATakenAdminPortFailsAStartButNotAValidationWhichNeedsNoMemcachedEitherInTheModule(t *testing.T) {
	g := newGateway(t)
	taken, err := net.Listen("tcp", tool.AddressFor(t))
	testkit.Must(t, err)
	defer taken.Close()
	o := envoytest.Options{
		Listen: tool.AddressFor(t), Module: library(t, "--memcached", tool.AddressFor(t), "--keys", "keys.yaml", "--admin", taken.Addr().String()),
		Edits: []envoytest.Edit{envoytest.Set("layered_runtime", "{layers: [{name: strict, static_layer: {envoy.features.fail_on_any_deprecated_feature: true}}]}")},
	}
	if log, status := g.runToEnd(o, "--mode", "validate"); status != 0 {
		t.Errorf("validating gave %d:\n%s", status, log)
	}
	if log, status := g.runToEnd(o, "--disable-hot-restart"); status != 1 || !strings.Contains(log, "address already in use") {
		t.Errorf("starting gave %d:\n%s", status, log)
	}
}

func TestTwoListenersWithOtherFlagsNeedAnAdminPortEachInTheModule(t *testing.T) {
	g := newGateway(t)
	first, second, admin := tool.AddressFor(t), tool.AddressFor(t), tool.AddressFor(t)
	both := func(secondAdmin string) envoytest.Options {
		listeners := g.listener(first, g.module(configWithSpaces, admin)) + g.listener(second, g.module("other.yaml", secondAdmin))
		return envoytest.Options{Module: library(t), Edits: []envoytest.Edit{
			envoytest.Set("static_resources/listeners", listeners),
			envoytest.Remove("static_resources/listeners/0/@type"), envoytest.Remove("static_resources/listeners/1/@type"),
		}}
	}
	for _, mode := range []string{"validate", "serve"} {
		if log, status := g.runToEnd(both(admin), "--mode", mode, "--disable-hot-restart"); status != 1 || !strings.Contains(log, "an --admin of its own") {
			t.Errorf("%s gave %d:\n%s", mode, status, log)
		}
	}
	testkit.Must(t, g.envoy(both(tool.AddressFor(t)), "--disable-hot-restart").Start())
	g.caller(first).awaitOnEveryReplica("/ping", 429, "RateLimit-Limit: 10")
	g.caller(second).awaitOnEveryReplica("/ping", 429, "RateLimit-Limit: 20")
}

func TestTheManualsFilterAndRouteWorkInTheModule(t *testing.T) {
	const page = "../../../docs/module.md"
	g := newGateway(t)
	g.write("cupo.yaml", hourly+"  calendar: {algorithm: sliding, limits: [{name: key, per: key, limit: 3, window: 1h}]}\n")
	store, err := tool.StartMemcached(g.dir)
	testkit.Must(t, err)
	t.Cleanup(store.Kill)
	public, admin := tool.AddressFor(t), tool.AddressFor(t)
	filter := strings.NewReplacer("cache-0:11211", store.Addr, "127.0.0.1:9192", admin+" --timeout 30s").
		Replace(testkit.YAMLSample(t, page, "envoy.yaml: in http_filters, as the module"))
	testkit.Must(t, g.envoy(envoytest.Options{Listen: public, Module: library(t), Edits: []envoytest.Edit{
		envoytest.Set(envoytest.Filters+"/cupo", filter),
		envoytest.Set(envoytest.Routes+"/ping/typed_per_filter_config", testkit.YAMLSample(t, page, "envoy.yaml: as a route's typed_per_filter_config, for the module")),
	}}, "--disable-hot-restart").Start())
	g.caller(public).awaitOnEveryReplica("/ping", 429, "RateLimit-Limit: 3")
	awaitAllowed(t, admin, 3)
}
