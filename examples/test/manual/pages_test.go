package manual

import (
	"context"
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"syscall"
	"testing"
	"time"

	"github.com/cupo-ratelimit/cupo/envoy/envoytest"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

const root = "../../.."

func read(t *testing.T, path string) string {
	t.Helper()
	text, err := os.ReadFile(path)
	if err != nil {
		t.Fatal(err)
	}
	return string(text)
}

func write(t *testing.T, path, text string) {
	t.Helper()
	if err := os.WriteFile(path, []byte(text), 0o600); err != nil {
		t.Fatal(err)
	}
}

func pages(t *testing.T) []string {
	t.Helper()
	found, _ := filepath.Glob(root + "/docs/*.md")
	if len(found) == 0 {
		t.Fatal("there are no pages")
	}
	return found
}

var fenced = regexp.MustCompile("(?ms)^```(\\w*)\n(.*?)^```$")

func blocks(page, language string) (found []string) {
	for _, block := range fenced.FindAllStringSubmatch(page, -1) {
		if block[1] == language {
			found = append(found, block[2])
		}
	}
	return found
}

// shell runs a script with cupo on its PATH, and ends whatever it leaves running.
func shell(t *testing.T, dir, script string) string {
	t.Helper()
	binary, err := stack.Build()
	if err != nil {
		t.Fatal(err)
	}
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
	"# envoy.yaml: in http_filters, between cors and cupo":             nil,
	"# envoy.yaml: in routes, ahead of the last":                       nil,
	"# envoy.yaml: as retry_policy, in the cupo filter's grpc_service": nil,
	"# envoy.yaml: as transport_socket, in the cupo cluster": func(sample string) envoytest.Edit {
		return envoytest.Set(envoytest.Clusters+"/cupo/transport_socket", sample)
	},
}

func TestEachPagesSamplesLoadAndItsCommandsRun(t *testing.T) {
	for _, path := range pages(t) {
		t.Run(filepath.Base(path), func(t *testing.T) {
			page, dir := read(t, path), t.TempDir()
			write(t, filepath.Join(dir, "lookup.token"), "the operator's own")
			for _, sample := range blocks(page, "yaml") {
				switch first, _, _ := strings.Cut(sample, "\n"); first {
				case "# cupo.yaml", "# keys.yaml":
					write(t, filepath.Join(dir, first[2:]), sample)
					shell(t, dir, "cupo check")
				default:
					if edit, known := envoySamples[first]; !known {
						t.Errorf("no test loads the sample that starts %q", first)
					} else if edit != nil {
						startEnvoyWith(t, dir, edit(sample))
					}
				}
			}
			shell(t, dir, strings.Join(blocks(page, "sh"), ""))
		})
	}
}

var (
	link       = regexp.MustCompile(`\]\(([^)#:]*)(?:#([^)]+))?\)`)
	heading    = regexp.MustCompile(`(?m)^#+ (.+)$`)
	notInSlugs = regexp.MustCompile(`[^\w -]`)
	makeTarget = regexp.MustCompile("(?m)(?:^|`)make ([a-z]+)")
)

func TestLinksAndMakeTargetsExist(t *testing.T) {
	makefile := read(t, root+"/Makefile")
	for _, path := range append(pages(t), root+"/README.md", root+"/CHANGELOG.md") {
		page := read(t, path)
		for _, found := range link.FindAllStringSubmatch(page, -1) {
			target, anchor := filepath.Join(filepath.Dir(path), found[1]), found[2]
			if found[1] == "" {
				target = path
			}
			if _, err := os.Stat(target); err != nil {
				t.Errorf("%s: %v", path, err)
			} else if anchor != "" && !slices.Contains(anchors(read(t, target)), anchor) {
				t.Errorf("%s: %s has no heading #%s", path, target, anchor)
			}
		}
		for _, found := range makeTarget.FindAllStringSubmatch(page, -1) {
			if !strings.Contains(makefile, "\n"+found[1]+":") {
				t.Errorf("%s: there is no make %s", path, found[1])
			}
		}
	}
}

func anchors(page string) (slugs []string) {
	for _, found := range heading.FindAllStringSubmatch(page, -1) {
		slugs = append(slugs, strings.ReplaceAll(notInSlugs.ReplaceAllString(strings.ToLower(found[1]), ""), " ", "-"))
	}
	return slugs
}

func TestTheREADMEListsEveryPage(t *testing.T) {
	readme := read(t, root+"/README.md")
	for _, path := range pages(t) {
		if !strings.Contains(readme, "(docs/"+filepath.Base(path)) {
			t.Errorf("it does not link to %s", path)
		}
	}
}
