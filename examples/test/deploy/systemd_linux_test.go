package deploy_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strconv"
	"strings"
	"syscall"
	"testing"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
)

const unitFile = shipped + "systemd/cupo.service"

// unitSetting returns a setting of the unit, or systemd's default for it.
func unitSetting(t *testing.T, name, byDefault string) string {
	t.Helper()
	if found := regexp.MustCompile(`(?m)^` + name + `=(.*)`).FindStringSubmatch(testkit.ReadFile(t, unitFile)); found != nil {
		return found[1]
	}
	return byDefault
}

func execStart(t *testing.T) []string {
	t.Helper()
	return strings.Fields(unitSetting(t, "ExecStart", ""))
}

func TestSystemdAcceptsTheUnitAndRatesItConfined(t *testing.T) {
	analyze, err := tool.Find("systemd-analyze")
	testkit.Must(t, err)
	// verify wants the programs to exist, and this machine need have neither.
	unit := filepath.Join(t.TempDir(), "cupo.service")
	testkit.WriteFile(t, unit, strings.NewReplacer(execStart(t)[0], cupo, "/bin/kill", cupo).Replace(testkit.ReadFile(t, unitFile)))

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
	url := srv.behindEnvoy(t)
	wantKeysChecked(t, url, first)

	second := addKey(t, filepath.Join(box.root, "/etc/cupo/keys.yaml"), "second")
	testkit.Must(t, srv.Signal(syscall.SIGHUP))
	testkit.Eventually(t, "the new key to work", func() bool { return statusWith(t, url, second) == 200 })
	testkit.Must(t, srv.Stop())
}

func TestTheUnitsSocketIsOpenToAnEnvoyOfAnotherUser(t *testing.T) {
	box := sandbox{root: t.TempDir()}
	secret, socket := box.init(t, "/etc/cupo"), filepath.Join(box.root, "s")
	command := strings.ReplaceAll(strings.Join(execStart(t)[1:], " "), "/etc/", "etc/")
	srv := tool.Process{
		Path: "/bin/sh", Args: []string{"-c", "umask " + unitSetting(t, "UMask", "0022") + `; exec "$0" ` + command, cupo},
		Env: []string{"CUPO_MEMCACHED=none", "CUPO_LISTEN=unix:" + socket, "CUPO_ADMIN=" + tool.AddressFor(t)},
		Dir: box.root, LogFile: filepath.Join(box.root, "log"),
		Ready: func() bool { _, err := os.Stat(socket); return err == nil },
	}
	testkit.Must(t, srv.Start())
	t.Cleanup(srv.Kill)

	// Another user must be able to enter the folder and write to the socket. A test can't become one without root.
	info, err := os.Stat(socket)
	testkit.Must(t, err)
	folder, err := strconv.ParseUint(unitSetting(t, "RuntimeDirectoryMode", "0755"), 8, 32)
	testkit.Must(t, err)
	if info.Mode()&0o002 == 0 || folder&0o001 == 0 {
		t.Errorf("the socket's mode is %v, and its folder's %o", info.Mode(), folder)
	}

	// The two edits that docs/deploy.md gives.
	const cluster = envoytest.Clusters + "/cupo"
	wantKeysChecked(t, startEnvoy(t, envoytest.Options{Upstream: startUpstream(t), Timeout: testkit.Timeout, Edits: []envoytest.Edit{
		envoytest.Set(cluster+"/type", "STATIC"),
		envoytest.Set(cluster+"/load_assignment/endpoints/0/lb_endpoints/0/endpoint/address", "{pipe: {path: "+socket+"}}"),
	}}), secret)
}
