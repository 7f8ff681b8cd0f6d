package deploy_test

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"strings"
	"syscall"
	"testing"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
)

// followInit does what a new user does, with the cupo in bin: cupo init in an
// empty folder, then the commands that it prints. The ports are changed to free
// ones, and Envoy waits for cupo and for its health checks as long as a busy
// machine may need.
func followInit(t *testing.T, bin string) {
	t.Helper()
	dir := t.TempDir()
	printed := run(t, dir, filepath.Join(bin, "cupo"), "init")

	public, grpc := tool.AddressFor(t), tool.AddressFor(t)
	config := filepath.Join(dir, "envoy.yaml")
	edits := []string{"timeout: 1s", "timeout: 30s"}
	for port, addr := range map[string]string{"10000": public, "9191": grpc, "8080": tool.AddressFor(t)} {
		edits = append(edits, "port_value: "+port, "port_value: "+strings.TrimPrefix(addr, "127.0.0.1:"))
	}
	testkit.WriteFile(t, config, strings.NewReplacer(edits...).Replace(testkit.ReadFile(t, config)))

	realEnvoy, err := envoytest.Find()
	testkit.Must(t, err)
	curl, err := tool.Find("curl")
	testkit.Must(t, err)
	// Functions, as neither program need be on PATH, or have its usual name.
	script := `envoy() { exec "$REAL_ENVOY" "$@"; }; curl() { "$REAL_CURL" "$@"; }; trap 'kill $(jobs -p); wait' EXIT` + "\n"
	for line := range strings.Lines(printed) {
		if command, ok := strings.CutPrefix(line, "    "); ok {
			script += strings.ReplaceAll(command, "127.0.0.1:10000", public)
		}
	}

	ctx, cancel := context.WithTimeout(t.Context(), 3*testkit.Timeout)
	defer cancel()
	shell := exec.CommandContext(ctx, "bash", "-ec", script)
	shell.Dir = dir
	shell.Env = append(os.Environ(), "PATH="+bin+":"+os.Getenv("PATH"), "REAL_ENVOY="+realEnvoy, "REAL_CURL="+curl,
		"CUPO_LISTEN="+grpc, "CUPO_ADMIN="+tool.AddressFor(t), "no_proxy=127.0.0.1")
	// On a timeout, end the servers too.
	shell.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	shell.Cancel = func() error { return syscall.Kill(-shell.Process.Pid, syscall.SIGKILL) }
	output, err := shell.CombinedOutput()

	var statuses string
	for _, match := range regexp.MustCompile(`HTTP/1.1 (\d+ )`).FindAllSubmatch(output, -1) {
		statuses += string(match[1])
	}
	// The first curl shows the 503s that it retried while cupo started.
	if err != nil || !regexp.MustCompile(`^(503 )*200 401 429 $`).MatchString(statuses) {
		t.Errorf("got %s(%v), want 200, 401 and 429 from\n%s\n%s", statuses, err, script, output)
	}
}
