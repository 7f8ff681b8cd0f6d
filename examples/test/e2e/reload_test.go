//go:build !short

package e2e

import (
	"fmt"
	"net/http"
	"os"
	"regexp"
	"slices"
	"strings"
	"sync"
	"sync/atomic"
	"syscall"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
	"github.com/cupo-ratelimit/cupo/examples/internal/stacktest"
)

func hourlyWith(limit string) string {
	return strings.Replace(hourly, "limit: 10,", "limit: "+limit+",", 1)
}

// underLoad keeps requests coming while change runs. All must pass, and it returns how many did.
func underLoad(c caller, change func()) int {
	c.t.Helper()
	var passed atomic.Int64
	var done atomic.Bool
	var all sync.WaitGroup
	deadline := time.Now().Add(4 * testkit.Timeout)
	for range 4 {
		all.Go(func() {
			for !done.Load() && time.Now().Before(deadline) {
				if r := c.get("/"); r.status != 200 {
					c.t.Errorf("under load: %s", r)
					return
				}
				passed.Add(1)
				time.Sleep(10 * time.Millisecond) // leaves some CPU to the other tests
			}
		})
	}
	func() {
		defer all.Wait()
		defer done.Store(true)
		change()
	}()
	return int(passed.Load())
}

func TestBothFilesReloadUnderLoadWithNoDroppedRequestAndNoLostCount(t *testing.T) {
	t.Parallel()
	type files = map[string]string
	inPlace := func(t *testing.T, s *stack.Stack, files files) {
		for name, text := range files {
			testkit.Must(t, s.WriteFile(name, text))
		}
	}
	for way, save := range map[string]func(*testing.T, *stack.Stack, files){
		"written in place": inPlace,
		"renamed by an editor": func(t *testing.T, s *stack.Stack, files files) {
			for name, text := range files {
				testkit.Must(t, s.WriteFile(name+".new", text))
				testkit.Must(t, os.Rename(s.Path(name), s.Path(name+"~")))
				testkit.Must(t, os.Rename(s.Path(name+".new"), s.Path(name)))
			}
		},
		"swapped as a ConfigMap": func(t *testing.T, s *stack.Stack, files files) {
			testkit.MountVolume(t, s.Dir, files)
		},
		"on SIGHUP": func(t *testing.T, s *stack.Stack, files files) {
			inPlace(t, s, files)
			for _, replica := range s.Replicas {
				testkit.Must(t, replica.Signal(syscall.SIGHUP))
			}
		},
	} {
		t.Run(way, func(t *testing.T) {
			t.Parallel()
			const base = 1_000_000
			newcomer := func(round int) stack.Key { return key(fmt.Sprint("round", round), "", "") }
			version := func(round int) files {
				return files{
					stack.ConfigFile: hourlyWith(fmt.Sprint(base + round)),
					stack.KeysFile:   stack.KeysYAML(newcomer(round), keyOnItsOwn),
				}
			}
			dir := t.TempDir()
			if strings.Contains(way, "ConfigMap") {
				testkit.MountVolume(t, dir, version(0))
			}
			s := ownStack(t, stack.Options{Dir: dir, Replicas: 2, Config: version(0)[stack.ConfigFile], Keys: version(0)[stack.KeysFile]})

			const rounds = 2
			passed := underLoad(as(t, s, keyOnItsOwn), func() {
				for round := 1; round <= rounds; round++ {
					saved := time.Now()
					save(t, s, version(round))
					for i := range s.Replicas {
						awaitLoads(t, s.Replicas[i], round+1)
					}
					as(t, s, newcomer(round)).awaitOnEveryReplica("/quota", 200, fmt.Sprint("RateLimit-Limit: ", base+round))
					t.Log("in force after", time.Since(saved))
				}
			})
			as(t, s, newcomer(0)).get("/").want(401)
			as(t, s, keyOnItsOwn).get("/quota").want(200, fmt.Sprint("RateLimit-Remaining: ", base+rounds-passed))
		})
	}
}

// awaitLoads waits until a replica has loaded each of its two files n times.
// While other requests come in, a caller cannot tell which replica answers it.
func awaitLoads(t *testing.T, replica *stack.Replica, n int) {
	t.Helper()
	testkit.Eventually(t, "both files to load", func() bool {
		loads, err := replica.Metric("cupo_reloads_total", `result="ok"`)
		testkit.Must(t, err)
		return int(loads) >= 2*n
	})
}

func TestChangingANumberOrEndingAShadowKeepsTheCount(t *testing.T) {
	t.Parallel()
	s := ownStack(t, stack.Options{Config: hourlyWith("10, shadow: true"), Keys: stack.KeysYAML(keyOnItsOwn), Replicas: 2})
	c := as(t, s, keyOnItsOwn)
	c.spend(6, http.MethodGet, "/").wantNoLimits()

	testkit.Must(t, s.WriteFile(stack.ConfigFile, hourly))
	c.awaitOnEveryReplica("/quota", 200, "RateLimit-Remaining: 4")
	c.allows(4, "/")
	for range 40 {
		c.get("/").wantRefusal(10)
	}

	// A counter does not belong to a place in the file, either.
	raised := strings.Replace(hourlyWith("20"), "    costs:", "      - {name: added, per: key, limit: 99, window: 1h}\n    costs:", 1)
	testkit.Must(t, s.WriteFile(stack.ConfigFile, raised))
	c.awaitOnEveryReplica("/quota", 200, "RateLimit-Limit: 20")
	c.allows(10, "/").wantRefusal(20)

	testkit.Must(t, s.WriteFile(stack.ConfigFile, strings.Replace(hourlyWith("5"), "    limits:", "    report: first\n    limits:\n      - {name: added, per: key, limit: 99, window: 1h}", 1)))
	c.awaitOnEveryReplica("/quota", 200, "RateLimit-Limit: 99", "RateLimit-Remaining: 89")
	c.get("/").wantRefusal(5)
}

func TestCountsSurviveAPolicysSwitchFromShadowToEnforcing(t *testing.T) {
	t.Parallel()
	s := ownStack(t, stack.Options{Config: hourly + "    shadow: true\n", Keys: stack.KeysYAML(keyOnItsOwn)})
	c := as(t, s, keyOnItsOwn)
	c.spend(7, http.MethodGet, "/").wantNoLimits()
	testkit.Must(t, s.WriteFile(stack.ConfigFile, hourly))
	anonymous(t, s).awaitOnEveryReplica("/", 401)
	c.allows(3, "/")
}

func TestABrokenEmptyOrMissingFileLeavesTheLastGoodOneInForce(t *testing.T) {
	t.Parallel()
	for name, good := range map[string]string{stack.ConfigFile: hourly, stack.KeysFile: stack.KeysYAML(keyOnItsOwn)} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			s := ownStack(t, stack.Options{Config: hourly, Keys: stack.KeysYAML(keyOnItsOwn)})
			for i, spoil := range []func() error{
				func() error { return s.WriteFile(name, "# one\n# two\nkeyz: []\n") },
				func() error { return s.WriteFile(name, "") },
				func() error { return os.Remove(s.Path(name)) },
			} {
				rejections := stacktest.Metric(t, s, "cupo_reloads_total", `result="rejected"`)
				testkit.Must(t, spoil())
				testkit.Eventually(t, "the rejection", func() bool { return stacktest.Metric(t, s, "cupo_reloads_total", `result="rejected"`) > rejections })
				as(t, s, keyOnItsOwn).get("/").want(200, fmt.Sprint("RateLimit-Remaining: ", 9-i))
			}
			if log := s.Replicas[0].Log(); !strings.Contains(log, name+":3") || stacktest.Metric(t, s, "cupo_file_rejected") != 1 {
				t.Errorf("want the file and line in the log, and one file marked rejected:\n%s", log)
			}
			testkit.Must(t, s.WriteFile(name, good))
			stacktest.AwaitMetric(t, s, "cupo_file_rejected", 0)
		})
	}
}

func TestNothingHoldsBackARevocation(t *testing.T) {
	t.Parallel()
	typo, leaked := key("typo", "", ""), key("leaked", "", "")
	s := ownStack(t, stack.Options{Config: hourly, Keys: stack.KeysYAML(typo, leaked)})
	if _, err := s.Cupo(t.Context(), "", "keys", "limit", "typo", "api.kye=5", "--keys", stack.KeysFile, "--config", stack.ConfigFile); exitCode(err) != 1 {
		t.Errorf("keys limit took a limit that does not exist: %v", err)
	}
	typo.Fields = "limits: {api.kye: 5}"
	testkit.Must(t, s.WriteFile(stack.KeysFile, stack.KeysYAML(typo, leaked)))
	stdout, err := s.Cupo(t.Context(), "", "check", "--keys", stack.KeysFile, "--config", stack.ConfigFile)
	if exitCode(err) != 1 || !strings.Contains(stdout+err.Error(), "keys.yaml:2") {
		t.Errorf("check gave %q, %v", stdout, err)
	}
	testkit.Must(t, s.WriteFile(stack.ConfigFile, "policies: [broken"))

	keysCommand(t, s, "", "revoke", "leaked")
	as(t, s, leaked).awaitOnEveryReplica("/quota", 401)
	as(t, s, typo).get("/").want(200, "RateLimit-Limit: 10")
	if log := s.Replicas[0].Log(); !strings.Contains(log, "api.kye") {
		t.Errorf("the typo is not in the log:\n%s", log)
	}
}

func TestAKeysFileCutShortWaitsForSIGHUP(t *testing.T) {
	t.Parallel()
	leaked, later := key("leaked", "", ""), key("later", "", "")
	start := fmt.Sprintf("keys:\n  - id: leaked\n    sha256: %s\n", stack.Hash(leaked.Secret))
	rest := fmt.Sprintf("    revoked: true\n  - {id: later, sha256: %s}\n", stack.Hash(later.Secret))
	s := ownStack(t, stack.Options{Config: hourly, Keys: start + rest})
	logged := func(pattern string) {
		t.Helper()
		testkit.Eventually(t, pattern+" in the log", func() bool { return regexp.MustCompile(pattern).MatchString(s.Replicas[0].Log()) })
	}

	testkit.Must(t, s.WriteFile(stack.KeysFile, start))
	logged("send SIGHUP to accept it")
	as(t, s, leaked).get("/").want(401)
	as(t, s, later).get("/").want(200)
	if stacktest.Metric(t, s, "cupo_file_rejected") != 1 {
		t.Error("the file is not marked as rejected")
	}

	testkit.Must(t, s.Replicas[0].Signal(syscall.SIGHUP))
	as(t, s, later).awaitOnEveryReplica("/quota", 401)
	as(t, s, leaked).get("/").want(200)
	logged(`keys"?[=:]1\W+added"?[=:]0\W+removed"?[=:]1`)
}

func TestAnEditRestartsOnlyTheCountersThatItChangesAndTheLogNamesThem(t *testing.T) {
	t.Parallel()
	k := key("a", "acme", "")
	s := ownStack(t, stack.Options{Config: hourly, Keys: stack.KeysYAML(k), Replicas: 2})
	c := as(t, s, k)
	c.spend(4, http.MethodGet, "/")
	edit := func(config string, headers ...string) {
		t.Helper()
		testkit.Must(t, s.WriteFile(stack.ConfigFile, config))
		c.awaitOnEveryReplica("/quota", 200, headers...)
	}

	// A policy's first limit per account gives its keys' counters another item.
	withAccount := strings.Replace(hourlyWith("11"), "    costs:", "      - {name: account, per: account, limit: 99, window: 1d, shadow: true}\n    costs:", 1)
	edit(withAccount, "RateLimit-Limit: 11", "RateLimit-Remaining: 7")
	c.spend(2, http.MethodGet, "/").want(200, "RateLimit-Remaining: 5")
	edit(hourlyWith("12"), "RateLimit-Limit: 12", "RateLimit-Remaining: 6")
	edit(strings.Replace(hourlyWith("13"), "window: 1h", "window: 2h", 1), "RateLimit-Limit: 13", "RateLimit-Remaining: 13")

	for _, replica := range s.Replicas {
		stacktest.AwaitLog(t, replica, "counters_restarted=api.key")
		if got := regexp.MustCompile(`counters_restarted=\S+`).FindAllString(replica.Log(), -1); !slices.Equal(got, []string{"counters_restarted=api.account", "counters_restarted=api.key"}) {
			t.Errorf("the log names %q", got)
		}
	}
}
