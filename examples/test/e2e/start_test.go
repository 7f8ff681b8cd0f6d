//go:build !short

package e2e

import (
	"errors"
	"fmt"
	"net"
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
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/testkit"
	"github.com/cupo-ratelimit/cupo/envoy/envoytest/tool"
	"github.com/cupo-ratelimit/cupo/examples/internal/stack"
)

func exitCode(err error) int {
	if exit, ok := errors.AsType[*exec.ExitError](err); ok {
		return exit.ExitCode()
	}
	return 0
}

// A terminal runs commands as a user would type them, in an empty folder, with cupo, envoy and curl on PATH.
type terminal struct {
	t   *testing.T
	dir string
	env []string
}

func newTerminal(t *testing.T) terminal {
	t.Helper()
	bin := t.TempDir()
	for name, find := range map[string]func() (string, error){
		"cupo": stack.Build, "envoy": envoytest.Find, "curl": func() (string, error) { return tool.Find("curl") },
	} {
		path, err := find()
		testkit.Must(t, err)
		testkit.Must(t, os.WriteFile(filepath.Join(bin, name), fmt.Appendf(nil, "#!/bin/sh\nexec '%s' \"$@\"\n", path), 0o700))
	}
	return terminal{t, t.TempDir(), []string{"PATH=" + bin + ":" + os.Getenv("PATH"), "no_proxy=127.0.0.1"}}
}

func (term terminal) run(command string) (string, error) {
	cmd := exec.CommandContext(term.t.Context(), "sh", "-c", command)
	cmd.Dir, cmd.Env = term.dir, append(os.Environ(), term.env...)
	output, err := cmd.CombinedOutput()
	return string(output), err
}

// background is the shell's &, but the command ends with the test.
func (term terminal) background(command string) *tool.Process {
	term.t.Helper()
	p := &tool.Process{
		Path: "sh", Args: []string{"-c", "exec " + command},
		Dir: term.dir, Env: term.env, LogFile: filepath.Join(term.t.TempDir(), "log"),
	}
	testkit.Must(term.t, p.Start())
	term.t.Cleanup(p.Kill)
	return p
}

var statusLine = regexp.MustCompile(`HTTP/1.1 (\d+)`)

// follow runs the indented lines of a program's output, which must show these statuses.
// It returns the servers that they started.
func (term terminal) follow(instructions string, want ...string) (servers []*tool.Process) {
	term.t.Helper()
	var shown string
	for line := range strings.Lines(instructions) {
		command := strings.TrimSpace(line)
		switch {
		case !strings.HasPrefix(line, "  "):
		case strings.HasPrefix(command, "cd "):
			term.dir = filepath.Join(term.dir, command[len("cd "):])
		case strings.HasSuffix(command, "&"):
			servers = append(servers, term.background(strings.TrimSuffix(command, "&")))
		default:
			output, err := term.run(command)
			if err != nil {
				term.t.Fatalf("%s: %v\n%s", command, err, output)
			}
			shown += output
		}
	}
	var statuses []string
	for _, match := range statusLine.FindAllStringSubmatch(shown, -1) {
		// curl shows, and then retries, the 503s of an Envoy that started before cupo.
		if len(statuses) > 0 || match[1] != "503" {
			statuses = append(statuses, match[1])
		}
	}
	if !slices.Equal(statuses, want) {
		term.t.Fatalf("following\n%s\ngave\n%s", instructions, shown)
	}
	return servers
}

func TestTheCommandsThatInitPrintsGiveA200A401AndA429ThatOutlastsARestart(t *testing.T) {
	term := newTerminal(t)
	command := "cupo init gateway"
	if way == module {
		command += " --module"
		term.env = append(term.env, library(t).SearchPath())
	}
	instructions, err := term.run(command)
	testkit.Must(t, err)
	if output, err := term.run("cupo check --config gateway/cupo.yaml --keys gateway/keys.yaml"); err != nil {
		t.Fatalf("init's files fail check: %s", output)
	}

	// The usual ports may be taken, and a second is too short for a busy machine.
	public, grpc := tool.AddressFor(t), tool.AddressFor(t)
	portOf := func(addr string) string { _, port, _ := net.SplitHostPort(addr); return port }
	file := filepath.Join(term.dir, "gateway", "envoy.yaml")
	config := strings.NewReplacer(
		"port_value: 10000", "port_value: "+portOf(public),
		"port_value: 9191", "port_value: "+portOf(grpc),
		"timeout: 1s  #", "timeout: 30s  #",
		"--keys keys.yaml", "--keys keys.yaml --timeout 30s",
	).Replace(testkit.ReadFile(t, file))
	testkit.WriteFile(t, file, config)
	term.env = append(term.env, "CUPO_LISTEN="+grpc, "CUPO_ADMIN="+tool.AddressFor(t))
	instructions = strings.ReplaceAll(instructions, "127.0.0.1:10000", public)
	servers := term.follow(instructions, "200", "401", "429")

	// The counts outlast a restart. curl would retry a 429, so that line asks with no key.
	for _, server := range servers {
		testkit.Must(t, server.Stop())
	}
	again := regexp.MustCompile(`(--retry-delay 1) -H '.*'|.*\[1-60\].*`).ReplaceAllString(instructions, "$1")
	term.follow(again, "401", "401", "429")

	if output, err := term.run("cupo init gateway"); exitCode(err) != 1 || testkit.ReadFile(t, file) != config {
		t.Errorf("a second init must fail and change nothing, got %v: %s", err, output)
	}
}

func TestTheCommandsThatMakeRunPrintsWorkAndCtrlCLeavesNothingRunning(t *testing.T) {
	term := newTerminal(t)
	demo := filepath.Join(term.dir, "run")
	testkit.Must(t, tool.Run(t.Context(), ".", "go", "build", "-o", demo, "../../run"))
	inCheckout := term
	inCheckout.dir = "."
	p := inCheckout.background(demo + " -listen " + tool.AddressFor(t) + fmt.Sprint(" -module=", way == module))
	const firstBuild = 10 * time.Minute
	testkit.EventuallyWithin(t, firstBuild, "the demo to start", func() bool {
		if !p.Running() {
			t.Fatal(p.Log())
		}
		return strings.Contains(p.Log(), "Ctrl-C")
	})
	term.follow(p.Log(), "200", "401", "429")

	testkit.Must(t, p.Signal(syscall.SIGINT))
	testkit.Eventually(t, "the demo to end", func() bool { return !p.Running() })
	testkit.Must(t, p.Stop())
	servers := regexp.MustCompile(`127.0.0.1:\d+`).FindAllString(p.Log(), -1)
	if !strings.Contains(p.Log(), "\nmemcached ") || slices.ContainsFunc(servers, tool.Accepts) {
		t.Errorf("want a memcached, and then none of %v left:\n%s", servers, p.Log())
	}
}

func TestABadStartNamesTheCauseAndExits1OverGRPC(t *testing.T) {
	t.Parallel()
	term := newTerminal(t)
	term.env = append(term.env, "CUPO_LISTEN="+tool.AddressFor(t), "CUPO_ADMIN="+tool.AddressFor(t))
	for name, text := range map[string]string{
		"keys.yaml":  stack.KeysYAML(keyOnItsOwn),
		"twice.yaml": stack.KeysYAML(keyOnItsOwn, stack.Key{ID: keyOnItsOwn.ID, Secret: "other"}),
		"typo.yaml":  strings.Replace(hourly, "window:", "windw:", 1),
		"cost.yaml":  strings.Replace(hourly, "cost: 0", "cost: 11", 1),
	} {
		testkit.WriteFile(t, filepath.Join(term.dir, name), text)
	}
	for command, want := range map[string]string{
		"serve --memcached none --keys keys.yaml --config typo.yaml": `typo.yaml:6: .*windw.*; .*window`,
		"serve --memcached none --keys twice.yaml":                   `twice.yaml:3: .*solo.*; .+`,
		"serve --memcached none --keys absent.yaml":                  `absent.yaml`,
		"serve --memcached none":                                     `--keys`,
		"check --config cost.yaml --keys keys.yaml":                  `cost.yaml:7: .*11.*; .+`,
		"keys add new --keys twice.yaml":                             `twice.yaml:3`,
	} {
		if output, err := term.run("cupo " + command); exitCode(err) != 1 || !regexp.MustCompile(want).MatchString(output) {
			t.Errorf("cupo %s: want exit 1 and %s, got %v: %s", command, want, err, output)
		}
	}
	if output, err := term.run("cupo serve --keys keys.yaml"); err == nil || !strings.Contains(output, "--memcached") {
		t.Errorf("with no --memcached, got %v: %s", err, output)
	}
}
