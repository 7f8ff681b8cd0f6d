package deploy_test

import (
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/cupo-ratelimit/cupo/envoy/tool"
)

const unitFile = "systemd/cupo.service"

func execStart(t *testing.T) []string {
	t.Helper()
	return strings.Fields(regexp.MustCompile(`(?m)^ExecStart=(.*)`).FindStringSubmatch(read(t, unitFile))[1])
}

func TestSystemdAcceptsTheUnitAndRatesItConfined(t *testing.T) {
	analyze, err := tool.Find("systemd-analyze")
	check(t, err)
	// verify wants the programs to exist, and this machine need have neither.
	unit := filepath.Join(t.TempDir(), "cupo.service")
	write(t, unit, strings.NewReplacer(execStart(t)[0], cupo, "/bin/kill", cupo).Replace(read(t, unitFile)))

	// A setting that systemd does not know is only a warning, which names the unit.
	output, err := exec.CommandContext(t.Context(), analyze, "verify", unit).CombinedOutput()
	if err != nil || strings.Contains(string(output), "cupo.service") {
		t.Errorf("systemd-analyze verify: %v\n%s", err, output)
	}
	// Exposure runs from 0 to 100; a unit with no hardening scores above 90.
	run(t, ".", analyze, "security", "--offline=true", "--threshold=20", unit)
}

func TestTheUnitsCommandServesReloadsAndStopsCleanly(t *testing.T) {
	box := sandbox{root: t.TempDir(), args: execStart(t)[1:], env: []string{"CUPO_MEMCACHED=cache.example.com:11211"}}
	first := box.init(t, "/etc/cupo")
	srv := box.serve(t)
	url := srv.front(t)
	wantKeysChecked(t, url, first)

	second := addKey(t, filepath.Join(box.root, "/etc/cupo/keys.yaml"), "second")
	check(t, srv.Signal(syscall.SIGHUP))
	eventually(t, "the new key works", func() bool { return statusWith(t, url, second) == 200 })
	check(t, srv.Stop())
}
