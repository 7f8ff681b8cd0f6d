//go:build !short

package manual

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

// shell runs a script with cupo on its PATH, and ends whatever it leaves running.
func shell(t *testing.T, dir, script string) string {
	t.Helper()
	binary, err := stack.Build()
	testkit.Must(t, err)
	ctx, cancel := context.WithTimeout(t.Context(), 2*time.Minute)
	defer cancel()
	command := exec.CommandContext(ctx, "bash", "-e", "-o", "pipefail", "-c", script)
	command.Dir, command.WaitDelay = dir, 10*time.Second
	command.Env = append(os.Environ(), "PATH="+filepath.Dir(binary)+":"+filepath.Dir(curl(t))+":"+os.Getenv("PATH"))
	command.SysProcAttr = &syscall.SysProcAttr{Setpgid: true}
	output, err := command.CombinedOutput()
	if command.Process != nil {
		_ = syscall.Kill(-command.Process.Pid, syscall.SIGKILL) // there is usually nothing left
	}
	if err != nil {
		t.Fatalf("%v, from:\n%s\nwhich printed:\n%s", err, script, output)
	}
	return string(output)
}

// envoySamples says where each fragment goes, by its first line. Those without
// an edit are served to real clients by the recipes' tests in e2e.
var envoySamples = map[string]func(sample string) envoytest.Edit{
	"# envoy.yaml: in http_filters, between cors and cupo":               nil,
	"# envoy.yaml: in routes, ahead of the last":                         nil,
	"# envoy.yaml: as retry_policy, in the cupo filter's grpc_service":   nil,
	"# envoy.yaml: in http_filters, as the module":                       nil,
	"# envoy.yaml: as a route's typed_per_filter_config, for the module": nil,
	"# envoy.yaml: as transport_socket, in the cupo cluster": func(sample string) envoytest.Edit {
		return envoytest.Set(envoytest.Clusters+"/cupo/transport_socket", sample)
	},
}

func TestEachPagesSamplesLoadAndItsCommandsRun(t *testing.T) {
	for _, path := range pages(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			dir := t.TempDir()
			testkit.WriteFile(t, filepath.Join(dir, "lookup.token"), "the operator's own")
			for _, sample := range testkit.CodeBlocks(t, path, "yaml") {
				switch first, _, _ := strings.Cut(sample, "\n"); first {
				case "# cupo.yaml", "# keys.yaml":
					testkit.WriteFile(t, filepath.Join(dir, first[2:]), sample)
					shell(t, dir, "cupo check")
				default:
					if edit, known := envoySamples[first]; !known {
						t.Errorf("no test loads the sample that starts %q", first)
					} else if edit != nil {
						startEnvoyWith(t, dir, edit(sample))
					}
				}
			}
			shell(t, dir, strings.Join(testkit.CodeBlocks(t, path, "sh"), ""))
		})
	}
}
