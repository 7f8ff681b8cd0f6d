//go:build !short

package monitoring

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"testing"

	"github.com/google/go-cmp/cmp"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

// The folders of the files under test, and of the pages that name metrics.
const shipped, docs = "../../monitoring/", "../../../docs/"

func promtool(t *testing.T, stdin string, args ...string) {
	t.Helper()
	path, err := tool.Find("promtool")
	testkit.Must(t, err)
	cmd := exec.CommandContext(t.Context(), path, args...)
	cmd.Stdin = strings.NewReader(stdin)
	if out, err := cmd.CombinedOutput(); err != nil {
		t.Fatalf("promtool %v: %v\n%s", args, err, out)
	}
}

// matches lists the first group of each match, and fails if there is none.
func matches(t *testing.T, pattern, text string) (found []string) {
	t.Helper()
	for _, match := range regexp.MustCompile(pattern).FindAllStringSubmatch(text, -1) {
		found = append(found, match[1])
	}
	if found == nil {
		t.Fatalf("nothing matches %s", pattern)
	}
	return found
}

func TestEachAlertFiresWhenItShould(t *testing.T) {
	promtool(t, "", "test", "rules", shipped+"alerts_test.yaml")
	cases, manual := testkit.ReadFile(t, shipped+"alerts_test.yaml"), testkit.ReadFile(t, docs+"monitoring.md")
	for _, alert := range matches(t, `alert: (\w+)`, testkit.ReadFile(t, shipped+"alerts.yaml")) {
		if !strings.Contains(cases, "- alertname: "+alert) || !strings.Contains(manual, alert) {
			t.Errorf("%s lacks a case in which it fires, or a line in the manual", alert)
		}
	}
}

func TestTheDashboardsQueriesAreValid(t *testing.T) {
	var dashboard struct {
		Panels []struct{ Targets []struct{ Expr string } }
	}
	testkit.Must(t, json.Unmarshal([]byte(testkit.ReadFile(t, shipped+"dashboard.json")), &dashboard))
	var rules strings.Builder
	for i, panel := range dashboard.Panels {
		for j, target := range panel.Targets {
			fmt.Fprintf(&rules, "{record: panel_%d_%d, expr: %q},", i, j, strings.ReplaceAll(target.Expr, "$__rate_interval", "1m"))
		}
	}
	if rules.Len() == 0 {
		t.Fatal("the dashboard has no queries")
	}
	file := filepath.Join(t.TempDir(), "rules.yaml")
	testkit.Must(t, os.WriteFile(file, fmt.Appendf(nil, "groups: [{name: dashboard, rules: [%s]}]", &rules), 0o600))
	promtool(t, "", "check", "rules", file)
}

func (s env) metrics(replica int) string {
	page, err := s.Replicas[replica].Get("/metrics")
	testkit.Must(s.t, err)
	return page
}

func TestEveryMetricThatIsNamedIsExportedAndTheReverse(t *testing.T) {
	t.Parallel()
	s := newEnv(t, 1, stack.NewKey("cron", "acme"))
	s.expect("cron", statuses{200: 10, 429: 1})
	page := s.metrics(0)
	promtool(t, page, "check", "metrics")

	for _, file := range []string{shipped + "alerts.yaml", shipped + "dashboard.json", docs + "monitoring.md", docs + "runbook.md"} {
		for _, name := range matches(t, `\b((?:cupo|process)_[a-z_]+)`, testkit.ReadFile(t, file)) {
			if !regexp.MustCompile(`(?m)^(# TYPE )?` + name + `[ {]`).MatchString(page) {
				t.Errorf("%s names %s, which is not exported", file, name)
			}
		}
	}
	// Labels too: a selector with a misspelt one matches nothing, silently.
	queries := testkit.ReadFile(t, shipped+"alerts.yaml") + strings.ReplaceAll(testkit.ReadFile(t, shipped+"dashboard.json"), `\"`, `"`)
	for _, label := range matches(t, `[{ ]([a-z]+="[a-z]+")`, queries) {
		if label != `job="cupo"` && label != `shadow="true"` && !strings.Contains(page, label) {
			t.Errorf("no series has %s", label)
		}
	}
	for _, labels := range matches(t, `by \(([a-z, ]+)\)`, queries) {
		for label := range strings.SplitSeq(labels, ", ") {
			if label != "job" && label != "instance" && !regexp.MustCompile(`[{,]`+label+`=`).MatchString(page) {
				t.Errorf("no series has the label %s", label)
			}
		}
	}
	testkit.WantText(t, testkit.ReadFile(t, docs+"monitoring.md"), matches(t, `# TYPE (cupo_\w+)`, page)...)
}

func TestARejectedKeysFileShowsInTheMetricThatTheAlertReads(t *testing.T) {
	t.Parallel()
	s := newEnv(t, 1, stack.NewKey("web", "acme"))
	testkit.Must(t, s.WriteFile(stack.KeysFile, "keys: [{id: web, revoked: true"))
	s.awaitMetric("cupo_file_rejected", 1, `file="keys"`)
	s.expect("web", statuses{200: 1})
	testkit.Must(t, s.WriteFile(stack.KeysFile, "keys: [{id: web, revoked: true}]"))
	s.awaitMetric("cupo_file_rejected", 0, `file="keys"`)
	s.expect("web", statuses{401: 1})
}

func TestSeriesDoNotGrowWithSubjectsOrOverrides(t *testing.T) {
	t.Parallel()
	keys := make([]stack.Key, 100)
	for i := range keys {
		keys[i] = stack.NewKey(fmt.Sprint("tenant-key-", i), fmt.Sprint("tenant-", i))
		keys[i].Fields = fmt.Sprintf("limits: {api.key: %d}", 1+i)
	}
	s := newEnv(t, 2, keys[:2]...)
	visit := func(keys []stack.Key, times int) {
		for _, key := range keys {
			for _, caller := range [][3]string{
				{"/orders", "X-API-Key", key.Secret},
				{"/orders", "X-API-Key", "made-up-" + key.ID},
				{"/guests", "X-User", key.ID},
			} {
				for range times {
					s.get(caller[0], caller[1], caller[2])
				}
			}
		}
	}
	series := func() (names []string) {
		for i := range s.Replicas {
			for _, name := range matches(t, `(?m)^(cupo_.*) \S+$`, s.metrics(i)) {
				names = append(names, strconv.Itoa(i)+" "+name)
			}
		}
		return names
	}

	visit(keys[:2], 5) // each replica meets each outcome
	few := series()
	testkit.Must(t, s.WriteFile(stack.KeysFile, stack.KeysYAML(keys...)))
	s.awaitMetric("cupo_keys", float64(len(keys)))
	visit(keys, 2)
	if diff := cmp.Diff(few, series()); diff != "" {
		t.Errorf("series with 2 and with 100 callers (-few +many):\n%s", diff)
	}
	if strings.Contains(s.metrics(0), "tenant") {
		t.Error("a caller's id is in the metrics")
	}
}
